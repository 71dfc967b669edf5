// Attention: two products with a softmax between them, scaled and masked in any of the usual ways.
#pragma once

#include <tenon/rewrite/rules/magnitudes.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// Moves `factor` into `scale`, if it is one known number and what it scales by is at most `limit`.
constexpr bool absorb_factor(const Match& m, Var factor, bool divides, double limit,
                             double& scale) {
  if (factor->size() != 1 || !m.is_number(factor) || !is_moderate(m.number(factor))) return false;
  const double number = divides ? 1 / m.number(factor) : m.number(factor);
  if (number < -limit || number > limit) return false;
  scale *= number;
  return true;
}

/// `value` without a constant factor that shrinks it, which may lie behind a few reshapes and
/// transposes. Attention applies such a scale before the product too.
constexpr Var without_factor(const Match& m, Var value, double& scale, int depth = 5) {
  if (is_rearrangement(*value->op) && depth > 0)
    return with_operand(value, 0, without_factor(m, value.operand(0), scale, depth - 1));
  const bool divides = value->is(ops::div);
  if (!divides && !value->is(ops::mul)) return value;
  for (Index kept = 0; kept < (divides ? 1 : 2); ++kept)
    if (value.operand(kept).rank() == value.rank() &&
        absorb_factor(m, value.operand(1 - kept), divides, 1, scale))
      return value.operand(kept);
  return value;
}

/// Attention's `mask` and `keep`, or nothing if the scores are not masked. A selected fill becomes
/// a score of zero with the fill added, which is the same number.
constexpr Vec<Var> mask_operands(Match& m) {
  if (!m.has(z) && !m.has(b)) return {};
  if (!m.has(z)) return {m[b], m.graph().scalar(DType::boolean, true)};
  const bool fills_if_true = m[z].operand(1).id() == m[a].id();
  // The added mask comes before the selection, or after it.
  const bool selects_last = m[t].operand(0).id() == m[z].id();
  const Var kept = m.has(b) && selects_last ? m[b] : m.graph().scalar(m[a].dtype(), 0);
  Var mask = with_operand(m[z], fills_if_true ? 2 : 1, kept);
  if (m.has(b) && !selects_last) mask = mask + m[b];
  const Var keep = fills_if_true ? ~m[c] : m[c];
  return {mask, keep};
}

/// Whether a mask holds only zeros and infinities, so that adding it rounds nothing.
constexpr bool adds_exactly(const Match& m, Var mask, int depth = 6) {
  if (const StoredElements stored(mask); stored.exist()) {
    for (Index i = 0; i < mask->size(); ++i)
      if (stored[i] != 0 && !__builtin_isinf(stored[i])) return false;
    return mask->is(ops::literal) || m.options().may_read_weights;
  }
  const auto holds_of = [&](Index i) {
    return depth > 0 && adds_exactly(m, mask.operand(i), depth - 1);
  };
  if (mask->is(ops::where)) return holds_of(1) && holds_of(2);
  if (mask->is(ops::add)) return holds_of(0) && holds_of(1);
  return (is_rearrangement(*mask->op) || mask->is(ops::expand) || mask->is(ops::slice) ||
          mask->is(ops::cast)) &&
         holds_of(0);
}

constexpr bool can_be_attention(Match& m, bool is_safe) {
  const IntSpan scores = m[p].shape();
  const auto fits = [&](const Variable& name) {
    return !m.has(name) || fits_within(m[name].shape(), scores);
  };
  return m.require(m[t]->attributes.as<ops::Axis>().axis == m[t].rank() - 1,
                   "the softmax is not over the keys") &&
         m.require(m.uses(m[t]) == (is_safe ? 2 : 1), "the weights are used elsewhere too") &&
         m.require(!m.has(s) || m[s]->size() == 1, "the scale is not one number") &&
         m.require(fits(s) && fits(a) && fits(b) && fits(c), "a mask may broadcast the scores") &&
         // Attention works in float32, where a large 16-bit number would not swallow a score.
         m.require(!m.has(b) || size_of(m[b].dtype()) > 2 || adds_exactly(m, m[b]),
                   "a 16-bit mask may round the scores");
}

template <const Op& Attention> constexpr Var as_attention(Match& m) {
  if (!can_be_attention(m, Attention == ops::safe_attention)) return {};
  constexpr double no_limit = std::numeric_limits<double>::max();
  double scale = 1;
  const bool moves_scale = m.has(s) && !absorb_factor(m, m[s], m[y]->is(ops::div), no_limit, scale);
  if (moves_scale && !m.options().may_change_special_values &&
      !as_factor(*m[y]->op, present_magnitudes_of(m[s])).is_at_most(1))
    return m.decline("the scale might make the query overflow");
  const bool grows = scale > 1 || scale < -1;
  Var query = grows ? m[q] : without_factor(m, m[q], scale);
  const Var key = transpose(grows ? m[k] : without_factor(m, m[k], scale));
  if (moves_scale) query = m.graph().add(*m[y]->op, {query, m[s]});
  if (!is_moderate(scale)) return m.decline("the scale is extreme");
  Vec<Var> operands{query, key, m[v]};
  operands.append(mask_operands(m));
  return m.graph().add(Attention, operands, ops::Attention{scale});
}

template <int Size> constexpr auto selected(const Pattern<Size>& scores) {
  return once(as(z, either(where(c, scores, a), where(c, a, scores))));
}

template <class Deferred> constexpr auto attention_weights() {
  const auto raw = once(as(p, matmul(deferred<Deferred>(q), varying(k))));
  const auto scaled = either(raw, once(as(y, either(raw * s, raw / s))));
  const auto masked = either(scaled, selected(scaled));
  return as(
      t, node(ops::softmax, either(either(masked, once(masked + b)), selected(once(scaled + b)))));
}

template <class Deferred = void>
inline constexpr auto attentions = rule_set(
    rule("attention", matmul(attention_weights<Deferred>(), v), as_attention<ops::attention>,
         Changes::rounding),
    // PyTorch zeroes the weights of a query that sees no key.
    rule("safe-attention", matmul(once(where(is_nan(t), 0, attention_weights<Deferred>())), v),
         as_attention<ops::safe_attention>, Changes::rounding));

} // namespace tenon::inline TENON_ABI::detail::rules
