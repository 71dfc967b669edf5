// The elementwise operators in standard ONNX.
#pragma once

#include <numbers>

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline Names write_cast(const NodeExport& e) {
  return e.with({int_field("to", proto::to_data_type(e.node.dtype))});
}

inline Names write_neg(const NodeExport& e) {
  if (!is_unsigned(e.node.dtype)) return e.as("Neg");
  return e.composed([](Span<Var> x, Attributes) -> Vec<Var> { return {0 - x[0]}; });
}

/// Rounding leaves integers as they are.
inline Names write_rounding(const NodeExport& e) {
  return e.as(is_floating(e.node.dtype) ? e.op_type : "Identity");
}

inline Names write_relu(const NodeExport& e) {
  if (is_floating(e.node.dtype)) return e.as("Relu");
  return e.composed([](Span<Var> x, Attributes) -> Vec<Var> { return {tenon::max(x[0], 0)}; });
}

inline Names write_silu(const NodeExport& e) {
  return {e.out.emit("Mul", {e.operands[0], e.out.emit("Sigmoid", e.operands)})};
}

inline Names write_gelu_tanh(const NodeExport& e) {
  return e.with({text_field("approximate", "tanh")});
}

/// Runtimes have HardSwish only for single precision, but can run doubles as exporters spell it.
inline Names write_hard_swish(const NodeExport& e) {
  if (e.node.dtype != DType::f64) return e.with({});
  return e.composed(
      [](Span<Var> x, Attributes) -> Vec<Var> { return {x[0] * (clip(x[0] + 3, 0, 6) / 6)}; });
}

inline Names write_log1p(const NodeExport& e) {
  return e.composed(
      [](Span<Var> x, Attributes) -> Vec<Var> { return {rounded_once(x[0], log_one_plus)}; });
}

/// Near zero the logarithm of the rounded power tells how far the rounding moved it.
inline Var power_less_one(Var x) {
  const Var power = exp(x);
  const Var is_one = power == 1;
  const Var is_near = (abs(x) < 1) & ~is_one;
  const Var correction = where(is_near, x, 1) / where(is_near, log(where(is_near, power, 1)), 1);
  return where(is_one, x, (power - 1) * correction);
}

inline Names write_expm1(const NodeExport& e) {
  return e.composed(
      [](Span<Var> x, Attributes) -> Vec<Var> { return {rounded_once(x[0], power_less_one)}; });
}

/// For a slope of at most 1. ONNX Runtime has no Atan of doubles, so that of floats is refined by
/// the tangent of what it misses.
inline Var angle_of_slope(Var slope) {
  if (slope.dtype() != DType::f64) return atan(slope);
  const Var rough = cast(atan(cast(slope, DType::f32)), DType::f64);
  const Var sine = sin(rough);
  const Var cosine = cos(rough);
  const Var missed = slope * cosine - sine;
  return where(slope == 0, slope, rough + missed / (cosine + slope * sine));
}

inline Vec<Var> atan2_by_octant(Span<Var> operands, Attributes /*none*/) {
  const Vec<Var> wide = all_at_least_single(operands);
  const Var y = wide[0];
  const Var x = wide[1];
  const auto has_sign_bit = [](Var value) { return value + 1 / value < 0; };
  const Var are_infinite = is_inf(y) & is_inf(x);
  const Var is_steep = abs(x) < abs(y);
  const Var over = where(are_infinite, sign(y), where(is_steep, x, y));
  const Var under = where(are_infinite, sign(x), where(is_steep, y, x));
  const Var angle = angle_of_slope(over / where(under == 0, 1, under));
  const Var right_angle = y.graph().scalar(y.dtype(), std::numbers::pi / 2);
  const Var quarter = where(has_sign_bit(y), -right_angle, right_angle);
  const Var level = where(has_sign_bit(x), angle + quarter * 2, angle);
  return {cast(where(is_steep, quarter - angle, level), operands[0].dtype())};
}

inline Names write_atan2(const NodeExport& e) { return e.composed(atan2_by_octant); }

inline Names write_fmod(const NodeExport& e) { return e.with({int_field("fmod", 1)}); }

/// ONNX gives a floating-point remainder only the sign of the dividend.
inline Names write_mod(const NodeExport& e) {
  if (is_integer(e.node.dtype)) return e.as("Mod");
  return e.composed([](Span<Var> x, Attributes) -> Vec<Var> {
    const Var rest = x[0] % x[1];
    const Var rest_is_negative = rest < 0;
    const Var signs_differ = rest_is_negative ^ (x[1] < 0);
    const Var moves = signs_differ & (rest != 0);
    return {where(moves, rest + x[1], rest)};
  });
}

inline Names write_bitwise(const NodeExport& e) {
  return e.as(join(e.node.dtype == DType::boolean ? "" : "Bitwise", e.op_type));
}

/// ONNX shifts only unsigned integers. Complementing around the shift brings the sign in.
template <bool Left> Vec<Var> signed_shift(Span<Var> x, Attributes /*none*/) {
  const auto shifted = [&](Var value) {
    const Var bits = cast(value, DType::u64);
    const Var distance = cast(x[1], DType::u64);
    return cast(Left ? shift_left(bits, distance) : shift_right(bits, distance), value.dtype());
  };
  if (Left) return {shifted(x[0])};
  const Var sign_bits = -cast(x[0] < 0, x[0].dtype());
  return {shifted(x[0] ^ sign_bits) ^ sign_bits};
}

template <bool Left> Names write_shift(const NodeExport& e) {
  if (!is_unsigned(e.node.dtype)) return e.composed(signed_shift<Left>);
  return e.with({text_field("direction", Left ? "LEFT" : "RIGHT")});
}

inline Names write_where(const NodeExport& e) {
  if (e.node.dtype != DType::boolean) return e.as("Where");
  return e.composed([](Span<Var> x, Attributes) -> Vec<Var> {
    const Var chosen = x[0] & x[1];
    return {chosen | (~x[0] & x[2])};
  });
}

inline Names write_clip(const NodeExport& e) {
  if (e.operand(1).rank() == 0 && e.operand(2).rank() == 0) return e.as("Clip");
  return {e.out.emit("Min", {e.out.emit("Max", {e.operands[0], e.operands[1]}), e.operands[2]})};
}

inline constexpr Export elementwise_exports[] = {
    {&ops::cast, "Cast", 0, write_cast},
    {&ops::neg, {}, types(DType::bf16, DType::i16), write_neg},
    {&ops::abs, "Abs"},
    {&ops::sign, "Sign"},
    {&ops::floor, "Floor", uncommon, write_rounding},
    {&ops::ceil, "Ceil", uncommon, write_rounding},
    {&ops::round, "Round", uncommon, write_rounding},
    {&ops::sqrt, "Sqrt"},
    {&ops::exp, "Exp"},
    {&ops::log, "Log"},
    {&ops::expm1, {}, 0, write_expm1},
    {&ops::log1p, {}, 0, write_log1p},
    {&ops::sin, "Sin"},
    {&ops::cos, "Cos"},
    {&ops::tan, "Tan"},
    {&ops::asin, "Asin"},
    {&ops::acos, "Acos"},
    {&ops::atan, "Atan"},
    {&ops::sinh, "Sinh"},
    {&ops::cosh, "Cosh"},
    {&ops::tanh, "Tanh"},
    {&ops::asinh, "Asinh"},
    {&ops::acosh, "Acosh"},
    {&ops::atanh, "Atanh"},
    {&ops::erf, "Erf"},
    {&ops::relu, {}, only_bf16, write_relu},
    {&ops::sigmoid, "Sigmoid"},
    {&ops::softplus, "Softplus"},
    {&ops::silu, {}, uncommon, write_silu},
    {&ops::gelu, "Gelu"},
    {&ops::gelu_tanh, "Gelu", uncommon, write_gelu_tanh},
    {&ops::hard_swish, "HardSwish", uncommon, write_hard_swish},
    {&ops::is_nan, "IsNaN"},
    {&ops::is_inf, "IsInf"},
    {&ops::bit_not, "Not", 0, write_bitwise},
    {&ops::add, "Add"},
    {&ops::sub, "Sub"},
    {&ops::mul, "Mul"},
    {&ops::div, "Div"},
    {&ops::mod, {}, 0, write_mod},
    {&ops::fmod, "Mod", uncommon, write_fmod},
    {&ops::pow, "Pow", uncommon | types(DType::u64)},
    {&ops::atan2, {}, 0, write_atan2},
    {&ops::min, "Min"},
    {&ops::max, "Max"},
    {&ops::equal, "Equal"},
    {&ops::less, "Less"},
    {&ops::less_equal, "LessOrEqual"},
    {&ops::bit_and, "And", 0, write_bitwise},
    {&ops::bit_or, "Or", 0, write_bitwise},
    {&ops::bit_xor, "Xor", 0, write_bitwise},
    {&ops::shift_left, "BitShift", 0, write_shift<true>},
    {&ops::shift_right, "BitShift", 0, write_shift<false>},
    {&ops::where, {}, (uncommon | types(DType::u64)) & ~types(DType::boolean), write_where},
    {&ops::clip, {}, uncommon, write_clip},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
