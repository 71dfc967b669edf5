// The sum of two 8-bit tensors, each with a scale of its own, as in a residual connection.
#pragma once

#include <tenon/ops/requantize.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_quantized_add(Inference& in) {
  for (const Index scale : {1, 4, 6})
    if (!in.require(in[scale].dtype == DType::f32 && in[scale].rank() == 0,
                    "scale must be one float32") ||
        !require_one_byte(in, scale + 1))
      return;
  Ints shape = in[0].shape;
  if (in.require(in[0].dtype == in[2].dtype && in[3].dtype == in[5].dtype,
                 "zero point's type differs") &&
      require_broadcast(in, shape, in[3].shape))
    in.result(in[7].dtype, shape);
}

constexpr Vec<Var> expand_quantized_add(Span<Var> operands, Attributes /*attributes*/) {
  const Var a = dequantize(operands[0], operands[1], operands[2]);
  const Var b = dequantize(operands[3], operands[4], operands[5]);
  return {quantize(a + b, operands[6], operands[7])};
}

/// Broadcasting between dynamic dimensions is left to the expansion's checks.
constexpr bool pad_quantized_add(Padding& in) { return must_equal(in[0].shape, in[3].shape); }

} // namespace detail

namespace ops {
/// (a, its scale, its zero point, b, its scale, its zero point, the result's scale and zero point).
inline constexpr Op quantized_add = detail::built_in({.name = "quantized_add",
                                                      .kind = Op::Kind::composite,
                                                      .min_operands = 8,
                                                      .infer = detail::infer_quantized_add,
                                                      .expand = detail::expand_quantized_add,
                                                      .padding = detail::pad_quantized_add,
                                                      .spell = detail::spell_as_defined});
} // namespace ops

/// `quantize(dequantize(a) + dequantize(b))` of 8-bit tensors that broadcast. Each scale and zero
/// point is one number.
///
///     quantized_add(x, x_scale, x_zero, skip, skip_scale, skip_zero, y_scale, y_zero)
constexpr Var quantized_add(Var a, Var a_scale, Var a_zero, Var b, Var b_scale, Var b_zero,
                            Var scale, Var zero_point) {
  return a.graph().add(ops::quantized_add,
                       {a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point});
}

TENON_TYPED(quantized_add, (class = void), )

} // namespace tenon::inline TENON_ABI
