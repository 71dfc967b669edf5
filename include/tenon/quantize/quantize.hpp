// Stores a model's weights, and with calibration data its activations too, in fewer bits.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tenon/quantize/compare.hpp>

namespace tenon::inline TENON_ABI {

enum class WeightFormat : std::uint8_t {
  int8, ///< with a scale for each output channel, or each row of a table
  int4, ///< with a scale for each block of an output's weights
  float16,
  bfloat16,
};

namespace detail {

/// In the order of `WeightFormat`.
inline constexpr const char* weight_format_names[] = {"int8", "int4", "float16", "bfloat16"};

inline WeightFormat weight_format_named(std::string_view name) {
  for (std::size_t i = 0; i < std::size(weight_format_names); ++i)
    if (name == weight_format_names[i]) return static_cast<WeightFormat>(i);
  fail(ErrorKind::bad_input, "weights can be int8, int4, float16 or bfloat16, not '", name, "'");
}

} // namespace detail

struct QuantizeReport {
  struct Weight {
    std::string name;
    Ints shape;
    Index bytes_before = 0;
    Index bytes_after = 0; ///< with its scales
    /// What quantising this weight's layer alone does to the layer's result, relative to its norm.
    /// Without samples, or inside a loop or a branch, it is the error of the weight itself.
    std::optional<double> error = {};
    std::string reason = {}; ///< why it was left as it is; empty if it was not
  };

  std::vector<Weight> weights;
  Comparison comparison; ///< of the model and the result; empty without samples
};

struct QuantizeOptions {
  WeightFormat weights = WeightFormat::int8;
  /// Typical inputs. If there are any, activations become 8-bit too, and `weights` must be int8.
  std::vector<Sample> calibration = {};
  /// The inputs on which errors are measured; by default, the first 16 of `calibration`.
  std::vector<Sample> samples = {};
  int block = 32; ///< how many int4 weights share a scale; even
  /// With calibration, weights stay within ±64 unless this is set: on processors without VNNI,
  /// other runtimes' integer kernels saturate on larger ones, and Tenon's take longer.
  bool uses_full_range = false;
  std::vector<std::string> keep = {}; ///< weights that stay as they are
  int keep_worst = 0;                 ///< so do this many more, those with the largest errors
  SessionOptions session = {};        ///< for the runs that calibrate and measure
  /// Told of each stage before its first step, and after each.
  std::function<void(std::string_view stage, Index done, Index total)> progress = {};
  QuantizeReport* report = nullptr;
};

/// Quantises the weights of products, convolutions and recurrent layers, and embedding tables. The
/// result has the same inputs and outputs, and `onnx::save` writes it as standard ONNX. Calibration
/// data that does not fit the inputs, or is not finite, raises an `Error` that names both.
///
///     const Graph small = quantize(model, {.weights = WeightFormat::int4});
///     const Graph fast = quantize(model, {.calibration = {Sample{{images}}}});
TENON_DECL Graph quantize(const Graph& graph, const QuantizeOptions& options = {});

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/quantize/quantize.ipp>
#endif
