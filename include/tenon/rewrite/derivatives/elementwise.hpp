// Derivatives of the elementwise operators, with PyTorch's choices at kinks and ties. The sweep
// undoes broadcasting.
//
// Where a slope can be had from the result it is, so that the operand need not be kept and the
// operator can still be an epilogue of the kernel before it.
#pragma once

#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// Simplifying has spelled squares and cubes as products.
constexpr bool is_power(Var value) {
  if (!value->is(ops::mul)) return value->is(ops::pow);
  const Var first = value.operand(0);
  const NodeId base = value->operands[1];
  return first.id() == base || (first->is(ops::mul) && first->operands == Ints{base, base}.span());
}

/// Whether `value` adds up squares or other powers, so that its root is a norm. The sum may be
/// scaled by a number, as a variance is, or by another such sum.
constexpr bool is_sum_of_powers(Var value) {
  const auto is_scaled = [](Var result) {
    if (!result->is(ops::mul) && !result->is(ops::div)) return false;
    return result.operand(1)->is(ops::literal) || result.operand(1)->size() == 1;
  };
  while (value->is(ops::reshape) || value->is(ops::cast) || is_scaled(value))
    value = value.operand(0);
  if (value->is(ops::mul) && !is_power(value))
    return is_sum_of_powers(value.operand(0)) && is_sum_of_powers(value.operand(1));
  const bool is_sum =
      value->is(ops::reduce_sum) || value->is(ops::reduce_mean) || value->is(ops::average_pool);
  return is_sum && is_power(value.operand(0));
}

/// A norm has the slope 0 at the origin, where a root's is infinite. At infinity a root's is 0.
constexpr Var infinite_at_origin(Var value) {
  return where(value == 0, std::numeric_limits<double>::infinity(), value);
}

constexpr Var norm_slope(Match& m) {
  if (!is_sum_of_powers(m[x])) return m.decline("it is not a norm");
  return m[dy] * 0.5 / infinite_at_origin(m.root());
}

/// An angle has the slope 0 at the origin.
constexpr Var angle_slope(Match& m, Var across) {
  const Var rise = m.root().operand(0);
  const Var run = m.root().operand(1);
  const Var square = rise * rise;
  return m[dy] * (across / infinite_at_origin(square + run * run));
}

/// Under a max pool only the winners have a gradient, so it is enough to mask those.
constexpr Var relu_under_pool(Match& m) {
  if (!m[dy]->is(ops::max_pool_gradient) || m[dy]->operands[0] != m.root().id())
    return m.decline("it is not only pooled");
  const Var pooled = internals(m.graph()).add_encoded(ops::max_pool, {m.root()}, m[dy]->attributes);
  return rules::with_operand(m[dy], 1, where(pooled <= 0, 0, m[dy].operand(1)));
}

constexpr Var power_by_base(Match& m) {
  const Var exponent = cast(m[b], m[x].dtype());
  Var base = m[x];
  if (is_sum_of_powers(base)) {
    const Var is_positive = exponent > 0;
    const Var is_root = is_positive & (exponent < 1);
    base = where(is_root, infinite_at_origin(base), base);
  }
  const Var slope = pow(base, exponent - 1) * exponent;
  return m[dy] * where(exponent == 0, 0, slope);
}

constexpr Var power_by_literal(Match& m) {
  const double exponent = m.number(b);
  if (exponent == 0) return full_like(m[dy], 0);
  const bool is_norm = exponent > 0 && exponent < 1 && is_sum_of_powers(m[x]);
  return m[dy] * (pow(is_norm ? infinite_at_origin(m[x]) : m[x], exponent - 1) * exponent);
}

constexpr Var power_by_exponent(Match& m) {
  const Var is_at_zero = m[a] == 0;
  const Var is_flat = is_at_zero & (m[x] >= 0);
  return cast(m[dy] * where(is_flat, 0, m.root() * log(m[a])), m[x].dtype());
}

/// The tangent is exactly 1 long before 10, and beyond that the cube could overflow.
constexpr Var gelu_tanh_slope(Match& m) {
  constexpr double root_of_two_over_pi = 0.7978845608028654;
  constexpr double cubic = 0.044715;
  const Var near = clip(m[x], -10, 10);
  const Var square = near * near;
  const Var gate = tanh(near * (square * (cubic * root_of_two_over_pi) + root_of_two_over_pi));
  const Var inner = square * (3 * cubic * root_of_two_over_pi) + root_of_two_over_pi;
  const Var bend = (1 - gate * gate) * near * inner;
  return m[dy] * ((gate + bend) * 0.5 + 0.5);
}

// clang-format off
template <class = void>
inline constexpr auto elementwise = rule_set(
    rule("cast", node(ops::cast, x), [](Match& m) { return cast(m[dy], m[x].dtype()); }),
    rule("neg", -x, -dy),
    rule("abs", abs(x), dy * sign(x)),
    rule("sign", sign(x), zero),
    rule("floor", floor(x), zero),
    rule("ceil", ceil(x), zero),
    rule("round", round(x), zero),
    rule("norm", sqrt(x), norm_slope),
    rule("sqrt", as(y, sqrt(x)), dy * 0.5 / y),
    rule("exp", as(y, exp(x)), dy * y),
    rule("log", log(x), dy / x),
    rule("log1p", log1p(x), dy / (x + 1)),
    rule("expm1", expm1(x), dy * exp(x)),
    rule("sin", sin(x), dy * cos(x)),
    rule("cos", cos(x), -(dy * sin(x))),
    rule("tan", as(y, tan(x)), dy * (y * y + 1)),
    rule("asin", asin(x), dy / sqrt(1 - x * x)),
    rule("acos", acos(x), -dy / sqrt(1 - x * x)),
    rule("atan", atan(x), dy / (x * x + 1)),
    rule("sinh", sinh(x), dy * cosh(x)),
    rule("cosh", cosh(x), dy * sinh(x)),
    rule("tanh", as(y, tanh(x)), dy * (1 - y * y)),
    rule("asinh", asinh(x), dy / sqrt(x * x + 1)),
    rule("acosh", acosh(x), dy / sqrt(x * x - 1)),
    rule("atanh", atanh(x), dy / (1 - x * x)),
    rule("erf", erf(x), dy * (exp(-(x * x)) * 1.1283791670955126)),
    rule("relu-under-pool", relu(x), relu_under_pool),
    rule("relu", as(y, relu(x)), where(y <= 0, 0, dy)),
    rule("sigmoid", as(y, sigmoid(x)), dy * (y * (1 - y))),
    rule("softplus", softplus(x), dy * sigmoid(x)),
    rule("silu", silu(x), dy * (sigmoid(x) * (x * (1 - sigmoid(x)) + 1))),
    rule("gelu", gelu(x), dy * (erf(x * 0.7071067811865476) * 0.5 + 0.5 +
                                x * exp(x * x * -0.5) * 0.3989422804014327)),
    rule("gelu-tanh", gelu_tanh(x), gelu_tanh_slope),
    rule("hard-swish", hard_swish(x), dy * where(x <= -3, 0, where(x < 3, x / 3 + 0.5, 1))),
    rule("add", x + b, dy),
    rule("sub-first", x - b, dy),
    rule("sub-second", a - x, -dy),
    rule("mul", x * b, dy * b),
    rule("div-first", x / b, dy / b),
    rule("div-second", as(y, a / x), -(dy * (y / x))),
    rule("mod-first", mod(x, b), dy),
    rule("mod-second", as(y, mod(a, x)), dy * round((y - a) / x)),
    rule("fmod-first", fmod(x, b), dy),
    rule("fmod-second", as(y, fmod(a, x)), dy * round((y - a) / x)),
    rule("pow-of-literal", pow(x, uniform(b)), power_by_literal),
    rule("pow-base", pow(x, b), power_by_base),
    rule("pow-exponent", pow(a, x), power_by_exponent),
    rule("atan2-first", atan2(x, b), [](Match& m) { return angle_slope(m, m[b]); }),
    rule("atan2-second", atan2(a, x), [](Match& m) { return angle_slope(m, -m[a]); }),
    rule("min", min(x, b), where(x > b, 0, where(x == b, dy * 0.5, dy))),
    rule("max", max(x, b), where(x < b, 0, where(x == b, dy * 0.5, dy))),
    rule("where-then", where(c, x, b), where(c, dy, 0)),
    rule("where-otherwise", where(c, a, x), where(c, 0, dy)),
    rule("clip", as(y, clip(x, a, b)), where((y > a) & (y < b), dy, 0)),
    rule("clip-low", clip(v, x, b), where((v <= x) & (x < b), dy, 0)),
    rule("clip-high", clip(v, a, x), where((v >= x) | (x <= a), dy, 0)));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
