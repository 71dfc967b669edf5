// Convolution and its transpose, over any number of spatial axes. A bias is a separate addition,
// which the planner fuses.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/window.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
/// Of `conv` and `conv_transpose`.
struct Conv : detail::Window {
  Index groups = 1;
  TENON_ATTRIBUTES(strides, pads, dilations, groups)
};
} // namespace ops

namespace detail {

/// A convolution of so few channels is a network's stem, and reads its image in either layout.
inline constexpr Index most_stem_channels = 4;

constexpr bool require_conv_operands(Inference& in, const Window& window, Index lowest_pad) {
  return in.require(in[0].dtype != DType::boolean, "needs numbers, not bool") &&
         in.require(in[0].rank() >= 3, "needs batch, channels and space") &&
         in.require(in[1].rank() == in[0].rank(), "weight and input ranks differ") &&
         require_window(in, window, in[1].shape.from(2), lowest_pad) &&
         in.require(are_within({in.attributes.as<ops::Conv>().groups}, 1) &&
                        (is_symbolic(in[1].shape[0]) ||
                         in[1].shape[0] % in.attributes.as<ops::Conv>().groups == 0),
                    "groups do not divide channels");
}

/// Finds the shape of the convolution of the first two operands.
constexpr bool require_conv_shape(Inference& in, Ints& shape) {
  const auto conv = in.attributes.as<ops::Conv>();
  if (!require_conv_operands(in, conv, 0)) return false;
  const IntSpan weight = in[1].shape;
  shape = {in[0].shape[0], weight[0]};
  return in.require(may_equal(in[0].shape[1], multiply_dimensions(weight[1], conv.groups)),
                    "channels do not fit the weight") &&
         append_window_counts(in, shape, conv, weight.from(2), false);
}

constexpr void infer_conv(Inference& in) {
  Ints shape;
  if (require_same_dtype(in, 2) && require_conv_shape(in, shape)) in.result(in[0].dtype, shape);
}

constexpr void infer_conv_transpose(Inference& in) {
  const auto window = in.attributes.as<Window>();
  if (!require_same_dtype(in, 2) || !require_conv_operands(in, window, -(Index{1} << 30))) return;
  const IntSpan weight = in[1].shape;
  if (!in.require(may_equal(in[0].shape[1], weight[0]), "channels do not fit the weight")) return;
  Ints shape{in[0].shape[0], multiply_dimensions(weight[1], in.attributes.as<ops::Conv>().groups)};
  for (Index axis = 0; axis < window.axes(); ++axis) {
    const Index extent = in[0].shape[2 + axis];
    if (!is_static({extent, weight[2 + axis]})) {
      shape.push_back(unknown);
      continue;
    }
    if (!in.require(are_within({extent}, 1), "input is empty or too large")) return;
    shape.push_back(window.source(axis, extent - 1, weight[2 + axis] - 1) + 1 -
                    window.pad_after(axis));
  }
  in.result(in[0].dtype, shape);
}

TENON_DECL void reference_conv(bool is_transposed, const Call& call);

/// Padding of zeros is what a convolution has beyond its edge anyway.
constexpr bool pad_conv(Padding& in) {
  for (Index axis = 1; axis < in.node.rank(); ++axis) in.fill(0, axis, 0);
  return in[1].is_static();
}

constexpr bool pads_only_the_batch(Padding& in) {
  return is_static(in[0].shape.from(1)) && in[1].is_static();
}

constexpr bool spell_conv(Spelling& out) {
  const auto conv = out.node.attributes.as<ops::Conv>();
  Text options;
  spell_window(options, conv, 1);
  spell_option(options, "groups", {conv.groups}, 1);
  return call_with_window(out, options);
}

} // namespace detail

namespace ops {

/// (x, weight [outputs, inputs / groups, window...]).
inline constexpr Op conv =
    detail::built_in({.name = "conv",
                      .min_operands = 2,
                      .attributes = fields_of<Conv>,
                      .infer = detail::infer_conv,
                      .reference = [](const Call& call) { detail::reference_conv(false, call); },
                      .padding = detail::pad_conv,
                      .spell = detail::spell_conv});

/// (x, weight [inputs, outputs / groups, window...]). Padding crops the result, and negative
/// padding extends it with zeros, which is how output padding is expressed.
inline constexpr Op conv_transpose =
    detail::built_in({.name = "conv_transpose",
                      .min_operands = 2,
                      .attributes = fields_of<Conv>,
                      .infer = detail::infer_conv_transpose,
                      .reference = [](const Call& call) { detail::reference_conv(true, call); },
                      .padding = detail::pads_only_the_batch,
                      .spell = detail::spell_conv});

} // namespace ops

/// As PyTorch's `stride`, `padding`, `dilation` and `groups`:
/// `conv<{.stride = 2, .pad = 1}>(x, w)`.
struct ConvOptions {
  PerAxis stride = 1;
  PerAxis pad = 0;
  PerAxis dilation = 1;
  int groups = 1;
};

namespace detail {

constexpr Var add_conv(const Op& op, Span<Var> operands, const ConvOptions& options) {
  const Index axes = operands[0].rank() - 2;
  return operands[0].graph().add(
      op, operands,
      ops::Conv{{options.stride.spread(axes, axes), options.pad.spread(axes, 2 * axes),
                 options.dilation.spread(axes, axes)},
                options.groups});
}

constexpr Var add_bias(Var x, Var bias) { return x + along_channels(bias, x); }

} // namespace detail

/// PyTorch's convolution. x is [batch, channels, space...], the weight is
/// [outputs, channels / groups, window...], and a bias is [outputs].
///
///     conv<{.stride = 2, .pad = 1}>(image, weight, bias)
constexpr Var conv(Var x, Var weight, const ConvOptions& options = {}) {
  return detail::add_conv(ops::conv, {x, weight}, options);
}
constexpr Var conv(Var x, Var weight, Var bias, const ConvOptions& options = {}) {
  return detail::add_bias(conv(x, weight, options), bias);
}

TENON_TYPED(conv, (ConvOptions Options = {}), Options)

/// The transpose of `conv`, which enlarges an image. The weight is
/// [channels, outputs / groups, window...], and padding crops the result.
///
///     conv_transpose<{.stride = 2}>(image, weight)
constexpr Var conv_transpose(Var x, Var weight, const ConvOptions& options = {}) {
  return detail::add_conv(ops::conv_transpose, {x, weight}, options);
}
constexpr Var conv_transpose(Var x, Var weight, Var bias, const ConvOptions& options = {}) {
  return detail::add_bias(conv_transpose(x, weight, options), bias);
}

TENON_TYPED(conv_transpose, (ConvOptions Options = {}), Options)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/conv.ipp>
#endif
