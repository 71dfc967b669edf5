// Normalisation layers.
#pragma once

#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct BatchNorm {
  double epsilon = 0;
  TENON_ATTRIBUTES(epsilon)
};

/// Of `layer_norm` and `rms_norm`.
struct Norm : Axis {
  double epsilon = 0;
  TENON_ATTRIBUTES(axis, epsilon)
};
} // namespace ops

namespace detail {

constexpr void infer_batch_norm(Inference& in) {
  if (!require_floating(in) || !require_same_dtype(in, 5) ||
      !in.require(in[0].rank() >= 2, "needs [batch, channels, ...]"))
    return;
  for (Index i = 1; i < 5; ++i)
    if (!in.require(may_equal(in[i].shape, {in[0].shape[1]}), "needs one value a channel")) return;
  in.result(in[0].dtype, in[0].shape);
}

/// Batch normalisation as `x * factor + offset`, with one of each for each channel.
struct ChannelAffine {
  Var factor;
  Var offset;
};

constexpr Var batch_norm_factor(Span<Var> operands, Attributes attributes) {
  return operands[1] / sqrt(operands[4] + attributes.as<ops::BatchNorm>().epsilon);
}

constexpr ChannelAffine batch_norm_affine(Span<Var> operands, Attributes attributes) {
  const Var factor = batch_norm_factor(operands, attributes);
  return {factor, operands[2] - operands[3] * factor};
}

/// Centring comes first: scaling a mean that is large beside the spread would cancel the digits.
constexpr Vec<Var> expand_batch_norm(Span<Var> given, Attributes attributes) {
  const Vec<Var> operands = all_at_least_single(given);
  const Var x = operands[0];
  const Var deviation = x - along_channels(operands[3], x);
  const Var scaled = deviation * along_channels(batch_norm_factor(operands, attributes), x);
  return {cast(scaled + along_channels(operands[2], x), given[0].dtype())};
}

constexpr void infer_trailing_norm(Inference& in) {
  if (!require_floating(in) || !require_same_dtype(in, in.count()) ||
      !require_axis(in, in.attributes.as<ops::Axis>().axis, in[0].rank()))
    return;
  for (Index i = 1; i < in.count(); ++i)
    if (!require_broadcast_to(in, in[i].shape, in[0].shape)) return;
  in.result(in[0].dtype, in[0].shape);
}

/// Statistics are taken in at least single precision, where squares do not overflow so soon.
template <bool Centres>
constexpr Vec<Var> expand_trailing_norm(Span<Var> operands, Attributes attributes) {
  const DType dtype = operands[0].dtype();
  const Ints axes = iota(attributes.as<ops::Axis>().axis, operands[0].rank());
  Var x = at_least_single(operands[0]);
  if (Centres) x = deviations(x, axes);
  const Var normalised =
      x / sqrt(mean(x * x, axes, Reduced::keep) + attributes.as<ops::Norm>().epsilon);
  if (!Centres) return {cast(normalised, dtype) * operands[1]};
  // The bias may cancel most of the product, so that is not rounded first.
  const Var scaled = normalised * at_least_single(operands[1]);
  return {cast(scaled + at_least_single(operands[2]), dtype)};
}

constexpr bool pad_trailing_norm(Padding& in) {
  return is_static(in[0].shape.from(in.node.attributes.as<ops::Axis>().axis));
}

constexpr bool spell_batch_norm(Spelling& out) {
  const double epsilon = out.node.attributes.as<ops::BatchNorm>().epsilon;
  return is_finite(epsilon) && out.call("batch_norm", out.real(epsilon, DType::f32));
}

constexpr bool spell_trailing_norm(Spelling& out) {
  const auto norm = out.node.attributes.as<ops::Norm>();
  return is_finite(norm.epsilon) &&
         out.call(out.node.op->name, Text("{.axis = ", norm.axis, ", .epsilon = ",
                                          out.real(norm.epsilon, DType::f32), '}'));
}

} // namespace detail

namespace ops {

/// (x, scale, bias, mean, variance), with the statistics given, as in inference.
inline constexpr Op batch_norm = detail::built_in({.name = "batch_norm",
                                                   .kind = Op::Kind::composite,
                                                   .min_operands = 5,
                                                   .attributes = fields_of<BatchNorm>,
                                                   .infer = detail::infer_batch_norm,
                                                   .expand = detail::expand_batch_norm,
                                                   .padding = detail::ignores_padding,
                                                   .spell = detail::spell_batch_norm});

/// (x, scale, bias), over `axis` and all later axes.
inline constexpr Op layer_norm = detail::built_in({.name = "layer_norm",
                                                   .kind = Op::Kind::composite,
                                                   .min_operands = 3,
                                                   .attributes = fields_of<Norm>,
                                                   .infer = detail::infer_trailing_norm,
                                                   .expand = detail::expand_trailing_norm<true>,
                                                   .padding = detail::pad_trailing_norm,
                                                   .spell = detail::spell_trailing_norm});

/// (x, scale), over `axis` and all later axes.
inline constexpr Op rms_norm = detail::built_in({.name = "rms_norm",
                                                 .kind = Op::Kind::composite,
                                                 .min_operands = 2,
                                                 .attributes = fields_of<Norm>,
                                                 .infer = detail::infer_trailing_norm,
                                                 .expand = detail::expand_trailing_norm<false>,
                                                 .padding = detail::pad_trailing_norm,
                                                 .spell = detail::spell_trailing_norm});

} // namespace ops

/// For layer and RMS norms: `NormOptions{.axis = 1}` normalises over every axis but the first.
/// Epsilon is a float because that is what model files hold.
struct NormOptions {
  int axis = -1; ///< the first normalised axis
  float epsilon = 1e-5F;
};

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, as in inference. x is
/// [batch, channels, ...], and the others have one value for each channel.
///
///     batch_norm(conv(image, weight), scale, bias, mean, variance)
constexpr Var batch_norm(Var x, Var scale, Var bias, Var mean, Var variance,
                         float epsilon = 1e-5F) {
  return x.graph().add(ops::batch_norm, {x, scale, bias, mean, variance}, ops::BatchNorm{epsilon});
}

TENON_TYPED(batch_norm, (float Epsilon = 1e-5F), Epsilon)

/// Brings x to mean 0 and variance 1 over the axes from `options.axis` on, then scales it and adds
/// the bias: `layer_norm<{.epsilon = 1e-12F}>(tokens, scale, bias)`.
constexpr Var layer_norm(Var x, Var scale, Var bias, NormOptions options = {}) {
  return x.graph().add(ops::layer_norm, {x, scale, bias},
                       ops::Norm{{detail::absolute_axis(options.axis, x.rank())}, options.epsilon});
}

TENON_TYPED(layer_norm, (NormOptions Options = {}), Options)

/// `x / sqrt(mean(x * x) + epsilon) * scale` over the same axes: `rms_norm(tokens, scale)`.
constexpr Var rms_norm(Var x, Var scale, NormOptions options = {}) {
  return x.graph().add(ops::rms_norm, {x, scale},
                       ops::Norm{{detail::absolute_axis(options.axis, x.rank())}, options.epsilon});
}

TENON_TYPED(rms_norm, (NormOptions Options = {}), Options)

} // namespace tenon::inline TENON_ABI
