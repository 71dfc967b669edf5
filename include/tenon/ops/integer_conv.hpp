// Convolution of 8-bit integers, with exact int32 sums.
#pragma once

#include <tenon/ops/conv.hpp>
#include <tenon/ops/integer_matmul.hpp>
#include <tenon/ops/requantize.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_integer_conv(Inference& in) {
  Ints shape;
  if (require_byte_factors(in) && require_conv_shape(in, shape) && require_one_byte(in, 2) &&
      require_along(in, 3, in[1].shape, 0))
    in.result(DType::i32, shape);
}

/// A floating-point kernel may round along the way, as Winograd's does. In float64 that stays far
/// below a half for any int32 sum, so rounding the result restores it.
constexpr Vec<Var> expand_integer_conv(Span<Var> operands, Attributes attributes) {
  const Var x = centered(operands[0], operands[2], DType::f64);
  const Var weight = centered(operands[1], spread_over(operands[3], operands[1], {}), DType::f64);
  const Var sums = x.graph().add(ops::conv, {x, weight}, attributes.as<ops::Conv>());
  return {cast(cast(round(sums), DType::i64), DType::i32)};
}

} // namespace detail

namespace ops {
/// (x, weight, x's zero point, the weight's zero point), with shapes as for `conv`.
inline constexpr Op integer_conv = detail::built_in({.name = "integer_conv",
                                                     .kind = Op::Kind::composite,
                                                     .min_operands = 4,
                                                     .attributes = fields_of<Conv>,
                                                     .infer = detail::infer_integer_conv,
                                                     .expand = detail::expand_integer_conv,
                                                     .padding = detail::pads_only_the_batch,
                                                     .spell = detail::spell_conv});
} // namespace ops

/// `conv(x - x_zero, weight - weight_zero)` of int8 or uint8 tensors, in int32 and exact. Padding
/// counts as `x_zero`, which is one number; `weight_zero` may have one for each output channel.
///
///     integer_conv<{.stride = 2, .pad = 1}>(x, weight, x_zero, weight_zero)
constexpr Var integer_conv(Var x, Var weight, Var x_zero, Var weight_zero,
                           const ConvOptions& options = {}) {
  return detail::add_conv(ops::integer_conv, {x, weight, x_zero, weight_zero}, options);
}

TENON_TYPED(integer_conv, (ConvOptions Options = {}), Options)

} // namespace tenon::inline TENON_ABI
