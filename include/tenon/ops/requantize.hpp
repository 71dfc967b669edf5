// From the int32 sums of an integer layer to the 8-bit values that the next one reads.
#pragma once

#include <tenon/ops/quantize.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr bool require_one_byte(Inference& in, Index operand) {
  return in.require(is_byte(in[operand].dtype) && in[operand].rank() == 0,
                    "zero point must be one byte");
}

constexpr void infer_requantize(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  if (in.require(in[0].dtype == DType::i32, "sums must be int32") &&
      in.require(in[1].dtype == DType::i32 || in[1].dtype == DType::f32,
                 "bias must be int32 or float32") &&
      in.require(in[2].dtype == DType::f32, "factor must be float32") &&
      require_along(in, 1, in[0].shape, axis) && require_along(in, 2, in[0].shape, axis) &&
      require_one_byte(in, 3))
    in.result(in[3].dtype, in[0].shape);
}

/// The sum comes before the product, so no fused multiply-add can change a bit.
constexpr Vec<Var> expand_requantize(Span<Var> operands, Attributes attributes) {
  const ops::Quantization how{attributes.as<ops::Axis>()};
  const Var sums = operands[0];
  const Var bias = spread_over(operands[1], sums, how);
  const Var biased = cast(cast(sums, bias.dtype()) + bias, DType::f32);
  return {saturated(biased * spread_over(operands[2], sums, how), operands[3])};
}

constexpr bool pad_requantize(Padding& in) {
  return in[1].rank() + in[2].rank() == 0 || needs_static_axis(in);
}

} // namespace detail

namespace ops {
/// (sums, bias, factor, zero point).
inline constexpr Op requantize = detail::built_in({.name = "requantize",
                                                   .kind = Op::Kind::composite,
                                                   .min_operands = 4,
                                                   .attributes = fields_of<Axis>,
                                                   .infer = detail::infer_requantize,
                                                   .expand = detail::expand_requantize,
                                                   .padding = detail::pad_requantize,
                                                   .spell = detail::spell_as_defined});
} // namespace ops

/// `round((sums + bias) * factor) + zero_point`, saturated to the zero point's 8 bits. The bias and
/// the factor are each one number or a vector along `axis`. An int32 bias is added before the sums
/// become float32, and a float32 one after.
///
///     requantize<1>(integer_conv(x, w, x_zero, w_zero), bias, factors, y_zero)
constexpr Var requantize(Var sums, Var bias, Var factor, Var zero_point, Index axis = -1) {
  return sums.graph().add(ops::requantize, {sums, bias, factor, zero_point},
                          ops::Axis{detail::absolute_axis(axis, sums.rank())});
}

TENON_TYPED(requantize, (Index Axis = -1), Axis)

} // namespace tenon::inline TENON_ABI
