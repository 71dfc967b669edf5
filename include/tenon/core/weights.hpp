// Arrays by name: what a weight file holds, and what a model is given.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ABI {

/// A map from names to arrays. The two lists say which entries a model need not have a use for.
///
///     const Weights weights{{"bias", Array::of<float>({2}, {0, 1})}};
struct Weights : std::map<std::string, Array, std::less<>> {
  using map::map;
  Weights() = default;
  Weights(map arrays) : map(std::move(arrays)) {}

  /// An exporter's own numbers, such as shapes. A model that knows one still checks it.
  std::set<std::string, std::less<>> constants;
  /// Names under which the file has one array more than once. A model needs to use only one.
  std::set<std::string, std::less<>> tied;
  /// Tells apart the numbers that an ONNX file holds in its nodes, which no entry can replace.
  std::string built_in;
};

namespace detail {

/// An optimiser's state is weights whose names begin so, and which start as zeros.
inline constexpr std::string_view optimizer_prefix = "optimizer.";
/// The weight, one int64, that random masks are drawn from. Training advances it at each step.
inline constexpr std::string_view random_state_name = "random_state";

/// `weights`, as read from a file, with the names that share their elements listed as tied.
TENON_DECL Weights with_ties_listed(Weights weights);

/// `given`, and from `load()` those of `names` that it lacks. Emitted models call this.
TENON_DECL Weights with_constants(Weights given, Span<std::string_view> names, Weights (*load)());

/// 16-bit floats widen to single precision exactly, so they are accepted for it.
inline bool is_accepted_as(const Array& given, DType dtype, IntSpan shape) {
  const bool widens = dtype == DType::f32 && is_half_type(given.dtype());
  return given.has_value() && given.shape() == shape && (given.dtype() == dtype || widens);
}

/// An accepted weight in the model's type. Borrowed memory may not last, so it is copied.
TENON_DECL Array weight_as(DType dtype, const Array& given);

} // namespace detail

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/core/weights.ipp>
#endif
