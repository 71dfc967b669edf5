// Identities of the elementwise operators.
#pragma once

#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

constexpr bool gives_integers(Match& m) {
  return m.require(is_integer(m.root().dtype()), "the elements are not integers");
}

constexpr bool gives_numbers(Match& m) {
  return m.require(m.root().dtype() != DType::boolean, "the elements are bool");
}

constexpr bool bounds_are_ordered(Match& m) {
  return gives_floats(m) && m.require(m.number(a) <= m.number(b), "the bounds cross");
}

constexpr bool bounds_are_not_negative(Match& m) {
  return bounds_are_ordered(m) &&
         m.require(to_word(m.number(a)) >= 0, "the lower bound is negative");
}

/// Adding -0 and subtracting +0 change nothing. The other zero turns -0 into +0.
constexpr bool zero_is_neutral(Match& m) {
  const bool is_positive = is_never_negative_zero(m, m[c]);
  return keeps_signed_zeros(m, is_positive == m.root()->is(ops::sub) ||
                                   is_never_negative_zero(m, m[x]));
}

/// Of two zeros a minimum or a maximum gives the second, and a clip gives `x`.
constexpr bool clips_alike(Match& m) {
  const auto is_harmless = [&](const Variable& bound) {
    return !m.has(bound) || m.number(bound) != 0 ||
           (is_never_negative_zero(m, m[bound]) && is_never_negative_zero(m, m[x]));
  };
  return gives_numbers(m) && keeps_signed_zeros(m, is_harmless(a) && is_harmless(b));
}

/// Whether `to` holds every value of `from`.
constexpr bool is_lossless(DType from, DType to) {
  if (from == DType::boolean) return true;
  if (size_of(to) <= size_of(from)) return false;
  if (is_floating(from)) return is_floating(to);
  return !is_unsigned(to) || is_unsigned(from);
}

constexpr Var skip_inner_cast(Match& m) {
  const DType from = m[x].dtype();
  const DType to = m.root().dtype();
  // Floats saturate on their way to an integer type, whereas integers wrap.
  const bool would_wrap = is_integer(from) && is_floating(m[y].dtype()) && is_integer(to);
  if (!is_lossless(from, m[y].dtype()) || (would_wrap && from != to))
    return m.decline("the inner cast matters");
  return cast(m[x], to);
}

constexpr Var multiply_by_reciprocal(Match& m) {
  if (!can_regroup(m)) return {};
  const double divisor = m.number(c);
  if (!is_moderate(divisor) || std::bit_cast<std::uint64_t>(divisor) << 12U != 0)
    return m.decline("the divisor is not a power of two");
  return m[x] * (1 / divisor);
}

constexpr Var merge_literal_scales(Match& m) {
  if (!can_reorder(m)) return {};
  if (!is_moderate(m.number(a)) || !is_moderate(m.number(b)))
    return m.decline("a factor is extreme");
  const auto shrinks = [&](const Variable& factor) {
    return m.number(factor) * m.number(factor) < 1;
  };
  if (shrinks(a) != shrinks(b) && !m.options().may_change_special_values)
    return m.decline("the first product may leave the range that the second returns to");
  return m[x] * (m.number(a) * m.number(b));
}

/// An elementwise operator broadcasts by itself.
constexpr Var skip_expand(Match& m) {
  Vec<Var> operands = operands_of(m.root());
  Ints shape;
  for (Var& operand : operands) {
    if (operand.id() == m[y].id()) operand = m[x];
    broadcast_into(shape, operand.shape());
  }
  if (!must_equal(shape, m.root().shape())) return m.decline("the result needs the expansion");
  return reapply(m.root(), operands);
}

// clang-format off
// The rule sets are templates so that only a program that uses one pays for evaluating it.
template <class = void>
inline constexpr auto algebra = rule_set(

    rule("double-negation", -(-x), x), rule("double-not", ~~x, x),
    rule("abs-of-abs", abs(abs(x)), abs(x)), rule("abs-of-negation", abs(-x), abs(x), gives_floats),
    rule("relu-of-relu", relu(relu(x)), relu(x)), rule("times-one", x * 1, x),
    rule("over-one", x / 1, x), rule("plus-zero", x + as(c, number(0)), x, zero_is_neutral),
    rule("minus-zero", x - as(c, number(0)), x, zero_is_neutral), rule("times-minus-one", x * -1, -x),
    rule("plus-negation", x + varying(-y), x - y), rule("minus-negation", x - -y, x + y),
    rule("integer-times-zero", x * 0, number(0), gives_integers),
    rule("integer-minus-itself", x - x, number(0), gives_integers),
    rule("over-power-of-two", x / uniform(c), multiply_by_reciprocal),
    rule("merge-scales", once(x * uniform(a)) * uniform(b), merge_literal_scales,
         Changes::rounding),
    rule("first-power", pow(x, 1), x, gives_floats),
    rule("square", pow(x, 2), x * x, gives_floats, Changes::rounding),
    rule("cube", pow(x, 3), x * x * x, can_regroup, Changes::rounding),
    rule("square-root", pow(x, 0.5), sqrt(x), gives_floats, Changes::both),
    rule("inverse-square-root", pow(x, -0.5), 1 / sqrt(x), can_regroup, Changes::both),
    rule("min-of-itself", min(x, x), x), rule("max-of-itself", max(x, x), x),
    rule("max-as-relu", max(x, as(a, number(0))), relu(x), clips_alike),
    rule("min-max-as-clip", min(once(max(x, uniform(a))), uniform(b)), clip(x, a, b), clips_alike),
    rule("max-min-as-clip", max(once(min(x, uniform(b))), uniform(a)), clip(x, a, b),
         [](Match& m) { return bounds_are_ordered(m) && clips_alike(m); }),
    rule("min-relu-as-clip", min(once(relu(x)), uniform(b)), clip(x, 0, b), clips_alike),
    rule("clip-of-relu", clip(relu(x), uniform(a), uniform(b)), clip(x, a, b),
         bounds_are_not_negative),
    rule("relu-of-clip", relu(as(y, clip(x, uniform(a), uniform(b)))), y, bounds_are_not_negative),
    rule("where-true", where(1, x, y), x), rule("where-false", where(0, x, y), y),
    rule("where-same", where(c, x, x), x), rule("where-not", where(~c, x, y), where(c, y, x)),
    rule("cast-to-same", node(ops::cast, x), x),
    rule("cast-of-cast", node(ops::cast, as(y, node(ops::cast, x))), skip_inner_cast),
    rule("implicit-expand", user_of(is_elementwise, as(y, node(ops::expand, x, any))),
         skip_expand));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
