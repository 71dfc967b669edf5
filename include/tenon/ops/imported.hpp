// Composites that only the ONNX importer adds, and that stay whole so that a kernel can claim them.
// Here are just their names and attributes, which is all that a plan needs. The importer, which
// declared models never parse, gives each its shape rule and its expansion through `defined_as`.
#pragma once

#include <tenon/ops/window.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {

struct RoiAlign {
  Index height = 1; ///< in bins
  Index width = 1;
  Index points = 0;       ///< along each side of a bin; 0 for one to each pixel
  double scale = 1;       ///< from the regions' coordinates to pixels
  bool is_centred = true; ///< the first pixel's centre is at a half
  bool averages = true;   ///< or else it takes the largest weighted element
  TENON_ATTRIBUTES(height, width, points, scale, is_centred, averages)
};

struct GridSample {
  bool aligns_corners = false;
  bool repeats_border = false; ///< or else there are zeros around the image
  TENON_ATTRIBUTES(aligns_corners, repeats_border)
};

struct Col2Im : detail::Window {
  IntSpan window = {};
  TENON_ATTRIBUTES(strides, pads, dilations, window)

  /// How many windows lie along an axis of the image.
  constexpr Index count(Index axis, Index extent) const {
    const Index room = extent + pad_after(axis) - source(axis, 0, window[axis] - 1);
    return room <= 0 ? 0 : detail::ceil_div(room, strides[axis]);
  }
};

/// The functions that the kernel of `onnx_recurrent` has.
enum class CellFunction : std::uint8_t { sigmoid, tanh, relu, hard_sigmoid };

struct RecurrentVariant {
  Index gates = 1;
  bool variant = false; ///< a GRU's `linear_before_reset`, or an LSTM's `input_forget`
  bool has_lengths = false;
  bool has_peepholes = false;
  double clip = 0;
  /// For each activation a `CellFunction`, and then the bits of two doubles, alpha and beta.
  IntSpan activations = {};
  bool rounds_state = false; ///< an LSTM's product reads the state as `dynamic_quantize` rounds it
  TENON_ATTRIBUTES(gates, variant, has_lengths, has_peepholes, clip, activations, rounds_state)

  static constexpr Index words_per_activation = 3;
  /// How many operands are those of `rnn`, `gru` or `lstm`.
  constexpr Index usual_operands() const { return gates == 4 ? 6 : 5; }
};

/// (image, regions [count, 4], the int64 sample of each region).
inline constexpr Op onnx_roi_align = detail::built_in({.name = "onnx_roi_align",
                                                       .kind = Op::Kind::composite,
                                                       .min_operands = 3,
                                                       .attributes = fields_of<RoiAlign>});
/// (image, grid [batch, height, width, 2]), read bilinearly.
inline constexpr Op onnx_grid_sample = detail::built_in({.name = "onnx_grid_sample",
                                                         .kind = Op::Kind::composite,
                                                         .min_operands = 2,
                                                         .attributes = fields_of<GridSample>});
/// (columns [batch, channels * taps, windows], the image's extents).
inline constexpr Op onnx_col2im = detail::built_in({.name = "onnx_col2im",
                                                    .kind = Op::Kind::composite,
                                                    .min_operands = 2,
                                                    .attributes = fields_of<Col2Im>,
                                                    .shape_operands = 0b10});
/// The operands of `rnn`, `gru` or `lstm`; then bools [steps, batch, 1] that say which steps each
/// sequence has, and the peepholes, if there are such. A step that it lacks repeats its state.
inline constexpr Op onnx_recurrent = detail::built_in({.name = "onnx_recurrent",
                                                       .kind = Op::Kind::composite,
                                                       .min_operands = 5,
                                                       .max_operands = 8,
                                                       .attributes = fields_of<RecurrentVariant>});

} // namespace ops

namespace detail {

constexpr Op defined_as(Op op, decltype(Op::infer) infer, decltype(Op::expand) expand) {
  op.infer = infer;
  op.expand = expand;
  return built_in(op);
}

/// Whether only the importer defines it, so that C++ source can hold only its expansion.
constexpr bool is_defined_by_importer(const Op& op) {
  return op.is_built_in && op.name.starts_with("onnx_");
}

} // namespace detail

} // namespace tenon::inline TENON_ABI
