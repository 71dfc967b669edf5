// Between real numbers and the small integers that stand for them.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/ops/window.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
/// Which elements share a scale and a zero point. If the scale is one number, both fields are 0.
struct Quantization : Axis {
  Index block = 0; ///< positions on the axis to a scale; 0 if the scales are a vector along it
  TENON_ATTRIBUTES(axis, block)
};
} // namespace ops

namespace detail {

constexpr bool is_byte(DType type) { return type == DType::i8 || type == DType::u8; }

constexpr bool is_literal_zero(const Node& node) {
  return node.is(ops::literal) && node.rank() == 0 && node.element<double>(0) == 0;
}

constexpr Index block_count(Index extent, Index block) {
  return is_symbolic(extent) ? unknown : (extent + block - 1) / block;
}

/// Checks that the operand is one number, or a vector with one for each position on `axis`.
constexpr bool require_along(Inference& in, Index operand, IntSpan shape, Index axis) {
  return in[operand].rank() == 0 ||
         (require_axis(in, axis, shape.size()) &&
          in.require(may_equal(in[operand].shape, {shape[axis]}), "needs one value a channel"));
}

/// Checks a scale, operand 1, and a zero point, operand 2.
constexpr bool require_scale_and_zero(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  const Index block = in.attributes.as<ops::Quantization>().block;
  if (!in.require(is_floating(in[1].dtype), "scale must be floating-point") ||
      !in.require(is_integer(in[2].dtype), "zero point must be an integer") ||
      !in.require(in[2].rank() == 0 || may_equal(in[2].shape, in[1].shape),
                  "zero point does not fit scale") ||
      !in.require(are_within({block}, 0), "block size is out of range"))
    return false;
  if (block == 0) return require_along(in, 1, in[0].shape, axis);
  if (!require_axis(in, axis, in[0].rank())) return false;
  Ints blocks = in[0].shape;
  blocks[axis] = block_count(blocks[axis], block);
  return in.require(may_equal(in[1].shape, blocks), "needs one scale a block");
}

constexpr void infer_quantize(Inference& in) {
  if (require_same_dtype(in, 2) && require_scale_and_zero(in)) in.result(in[2].dtype, in[0].shape);
}

constexpr void infer_dequantize(Inference& in) {
  if (in.require(in[0].dtype == in[2].dtype, "element types differ") && require_scale_and_zero(in))
    in.result(in[1].dtype, in[0].shape);
}

/// Shapes a scale or a zero point to broadcast with x.
constexpr Var spread_over(Var parameter, Var x, ops::Quantization how) {
  if (parameter.rank() == 0) return parameter;
  if (how.block == 0) return unsqueeze(parameter, iota(1, x.rank() - how.axis));
  if (parameter.extent(how.axis) == 1) return parameter;
  return gather(parameter, range(extent_of(x, how.axis)) / how.block, how.axis);
}

/// `x - zero_point` in the type `to`.
constexpr Var centered(Var x, Var zero_point, DType to) {
  const Var real = cast(x, to);
  if (is_literal_zero(zero_point.graph()[zero_point.id()])) return real;
  return real - cast(zero_point, to);
}

/// Rounds half to even, adds the zero point, and saturates to its type.
constexpr Var saturated(Var real, Var zero_point) {
  const DType to = zero_point.dtype();
  const Var whole = round(at_least_single(real));
  const Var shifted = whole + cast(zero_point, whole.dtype());
  return cast(clip(shifted, reduction_identity<double>(Reduction::max, to),
                   reduction_identity<double>(Reduction::min, to)),
              to);
}

/// `dequantize` with a scale and a zero point that broadcast with q.
constexpr Var scaled_back(Var q, Var scale, Var zero_point) {
  const Var whole = centered(q, zero_point, working_type(scale.dtype()));
  return cast(whole * at_least_single(scale), scale.dtype());
}

constexpr Vec<Var> expand_quantize(Span<Var> operands, Attributes attributes) {
  const auto how = attributes.as<ops::Quantization>();
  const Var steps = operands[0] / spread_over(operands[1], operands[0], how);
  return {saturated(steps, spread_over(operands[2], operands[0], how))};
}

constexpr Vec<Var> expand_dequantize(Span<Var> operands, Attributes attributes) {
  const auto how = attributes.as<ops::Quantization>();
  const Var scale = spread_over(operands[1], operands[0], how);
  return {scaled_back(operands[0], scale, spread_over(operands[2], operands[0], how))};
}

constexpr bool pad_quantization(Padding& in) { return in[1].rank() == 0 || needs_static_axis(in); }

constexpr bool spell_quantization(Spelling& out) {
  const auto how = out.node.attributes.as<ops::Quantization>();
  if (out[1].rank() == 0) return out.call(out.node.op->name);
  Text options("{.axis = ", how.axis);
  if (how.block != 0) options += Text(", .block = ", how.block);
  return out.call(out.node.op->name, Text(options, '}'));
}

} // namespace detail

namespace ops {

/// (x, scale, zero point).
inline constexpr Op quantize = detail::built_in({.name = "quantize",
                                                 .kind = Op::Kind::composite,
                                                 .min_operands = 3,
                                                 .attributes = fields_of<Quantization>,
                                                 .infer = detail::infer_quantize,
                                                 .expand = detail::expand_quantize,
                                                 .padding = detail::pad_quantization,
                                                 .spell = detail::spell_quantization});

/// (integers, scale, zero point).
inline constexpr Op dequantize = detail::built_in({.name = "dequantize",
                                                   .kind = Op::Kind::composite,
                                                   .min_operands = 3,
                                                   .attributes = fields_of<Quantization>,
                                                   .infer = detail::infer_dequantize,
                                                   .expand = detail::expand_dequantize,
                                                   .padding = detail::pad_quantization,
                                                   .spell = detail::spell_quantization});

} // namespace ops

/// Which elements share a scale. A scale of rank 0 serves them all, whatever this says.
struct ScaleOptions {
  int axis = 1;
  /// If 0, the scale is a vector along the axis. Otherwise it has the tensor's rank, and one
  /// element for each `block` positions on the axis.
  int block = 0;
};

namespace detail {

constexpr Var add_quantization(const Op& op, Var x, Var scale, Var zero_point, Index axis,
                               Index block) {
  const ops::Quantization how{{absolute_axis(axis, x.rank())}, block};
  return x.graph().add(op, {x, scale, zero_point}, scale.rank() == 0 ? ops::Quantization{} : how);
}

} // namespace detail

/// `round(x / scale) + zero_point`, saturated to the zero point's type. Ties round to even, and NaN
/// gives 0. The zero point is one number, or has the scale's shape.
///
///     quantize(x, scale, zero_point)                     // one scale for the tensor
///     quantize<{.axis = 0}>(weight, scales, zero_point)  // one for each row
constexpr Var quantize(Var x, Var scale, Var zero_point, ScaleOptions options = {}) {
  return detail::add_quantization(ops::quantize, x, scale, zero_point, options.axis, options.block);
}

TENON_TYPED(quantize, (ScaleOptions Options = {}), Options)

/// `(q - zero_point) * scale`, in the scale's type.
///
///     dequantize<{.axis = 1, .block = 32}>(q, scales, zero_point)  // a scale for 32 columns
constexpr Var dequantize(Var q, Var scale, Var zero_point, ScaleOptions options = {}) {
  return detail::add_quantization(ops::dequantize, q, scale, zero_point, options.axis,
                                  options.block);
}

TENON_TYPED(dequantize, (ScaleOptions Options = {}), Options)

} // namespace tenon::inline TENON_ABI
