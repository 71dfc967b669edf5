// Attention: two products with a softmax between them, scaled and masked in any of the usual ways.
#pragma once

#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ISA::detail::rules {

/// Moves `factor` into `scale`, if it is one known positive number.
constexpr bool absorb_factor(const Match& m, Var factor, bool divides, double& scale) {
  if (factor->size() != 1 || !m.is_number(factor)) return false;
  const double number = m.number(factor);
  if (number < 0 || !is_moderate(number)) return false;
  scale = divides ? scale / number : scale * number;
  return true;
}

/// `value` without a constant factor on it, which may lie behind a few reshapes and transposes.
constexpr Var without_factor(const Match& m, Var value, double& scale, int depth = 5) {
  if (is_rearrangement(*value->op) && depth > 0)
    return with_operand(value, 0, without_factor(m, value.operand(0), scale, depth - 1));
  const bool divides = value->is(ops::div);
  if (!divides && !value->is(ops::mul)) return value;
  for (Index kept = 0; kept < (divides ? 1 : 2); ++kept)
    if (value.operand(kept).rank() == value.rank() &&
        absorb_factor(m, value.operand(1 - kept), divides, scale))
      return value.operand(kept);
  return value;
}

/// What to add to the scores in place of their masks; no value if they have none.
constexpr Var additive_mask(Match& m) {
  if (!m.has(z)) return m.has(b) ? m[b] : Var();
  const Var zero = m.graph().scalar(m[a].dtype(), 0);
  const Var mask = with_operand(m[z], m[z].operand(1).id() == m[a].id() ? 2 : 1, zero);
  return m.has(b) ? mask + m[b] : mask;
}

constexpr bool is_attention(Match& m) {
  const IntSpan scores = m[p].shape();
  const auto fits = [&](const Variable& name) {
    return !m.has(name) || fits_within(m[name].shape(), scores);
  };
  // Only a fill this low swallows any score that is added to it.
  return m.require(m[t]->attributes.integer(0) == m[t].rank() - 1,
                   "the softmax is not over the keys") &&
         m.require(!m.has(s) || m[s]->size() == 1, "the scale is not one number") &&
         m.require(fits(s) && fits(a) && fits(b) && fits(c), "a mask may broadcast the scores") &&
         m.require(!m.has(a) || m.number(a) < -1e30, "the mask's fill is not low enough");
}

constexpr Var as_attention(Match& m) {
  if (!is_attention(m)) return {};
  double scale = 1;
  Var query = without_factor(m, m[q], scale);
  const Var key = transpose(without_factor(m, m[k], scale));
  if (m.has(s) && !absorb_factor(m, m[s], m[y]->is(ops::div), scale))
    query = m.graph().add(*m[y]->op, {query, m[s]});
  if (!is_moderate(scale)) return m.decline("the scale is extreme");
  const Var mask = additive_mask(m);
  return mask.has_value() ? attention(query, key, m[v], mask, scale)
                          : attention(query, key, m[v], scale);
}

/// Only a mask that holds negative infinity can empty a row.
constexpr bool keeps_every_row(Match& m) {
  if (m[t]->operands.size() == 3) return true;
  Var mask = m[t].operand(3);
  for (int i = 0; i < 3 && (is_rearrangement(*mask->op) || mask->is(ops::expand)); ++i)
    mask = mask.operand(0);
  const auto is_finite_number = [&](Index position) {
    const Var fill = mask.operand(position);
    return m.is_number(fill) && !__builtin_isinf(m.number(fill));
  };
  return m.require(mask->is(ops::where) && size_of(mask.dtype()) > 2 && is_finite_number(1) &&
                       is_finite_number(2),
                   "the mask may be infinite");
}

constexpr auto attention_weights() {
  const auto raw = once(as(p, matmul(q, varying(k))));
  const auto scaled = either(raw, once(as(y, either(raw * s, raw / s))));
  const auto selected = either(
      scaled, once(as(z, either(where(c, scaled, uniform(a)), where(c, uniform(a), scaled)))));
  return once(as(t, node(ops::softmax, either(selected, once(selected + b)))));
}

template <class = void>
inline constexpr auto attentions = rule_set(
    rule("attention", matmul(attention_weights(), v), as_attention, Changes::both),
    // PyTorch zeroes rows that are wholly masked. Such a row is all NaN, after the product too.
    rule(
        "masked-rows-after-product",
        matmul(once(where(is_nan(t), 0, as(t, node(ops::softmax, any)))), v),
        where(is_nan(matmul(t, v)), 0, matmul(t, v)),
        [](Match& m) {
          return m.require(m[t]->attributes.integer(0) == m[t].rank() - 1,
                           "the softmax is not along rows");
        },
        Changes::special_values),
    rule(
        "no-masked-rows", where(is_nan(t), 0, as(t, node(ops::attention))),
        [](Match& m) { return keeps_every_row(m) ? m[t] : Var(); }, Changes::special_values));

} // namespace tenon::inline TENON_ISA::detail::rules
