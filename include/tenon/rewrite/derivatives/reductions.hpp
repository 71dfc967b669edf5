// Derivatives of reductions, and of the composites for which a formula is cheaper than
// differentiating their expansion.
#pragma once

#include <tenon/ops/cumsum.hpp>
#include <tenon/rewrite/derivatives/movement.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The matched reduction's axes, under another operator.
constexpr Var reduce_alike(Match& m, const Op& op, Var value) {
  return m.graph().add(op, {value, m[s]});
}

constexpr Var spread_mean(Match& m) {
  if (m[x]->is_static() && m.root()->is_static() && m[x]->size() != 0) {
    const double share = static_cast<double>(m.root()->size()) / static_cast<double>(m[x]->size());
    return expand_like(m[dy] * share, m[x]);
  }
  const auto count = [](Var value) { return cast(squeeze(element_count(value), {0}), DType::f64); };
  const Var results = count(m.root());
  return expand_like(m[dy] * cast(results / count(m[x]), m[x].dtype()), m[x]);
}

constexpr Var share_among_ties(Match& m) {
  const Var wins = cast(m[x] == m.root(), m[x].dtype());
  return m[dy] / reduce_alike(m, ops::reduce_sum, wins) * wins;
}

constexpr Var times_other_factors(Match& m) {
  return m[dy] * product_of_others(m[x], [&](Var values, Combine how) {
           return reduce_alike(m, how == Combine::mul ? ops::reduce_prod : ops::reduce_sum, values);
         });
}

constexpr Var cumsum_from_the_end(Match& m) {
  const Index axis = m.root()->attributes.as<ops::Axis>().axis;
  return flipped(cumsum(flipped(m[dy], axis), axis), axis);
}

constexpr Var sum_along_own_axis(Var value, Var node) {
  return sum(value, {node->attributes.as<ops::Axis>().axis}, Reduced::keep);
}

constexpr Var through_softmax(Match& m) {
  return (m[dy] - sum_along_own_axis(m[dy] * m.root(), m.root())) * m.root();
}

/// For a class that is nearly certain, the slope is the little that its probability lacks of 1.
constexpr Var through_log_softmax(Match& m) {
  const Var total = sum_along_own_axis(m[dy], m.root());
  const Var is_certain = m.root() > series_start(total.dtype());
  const Var whole = m[dy] - where(is_certain, total, 0);
  const Var excess = exp_series(m.root());
  return whole - where(is_certain, excess, exp(m.root())) * total;
}

/// The statistics of a layer norm or an RMS norm, computed again so that only its input is kept.
struct Normalized {
  Ints axes;
  Var inverse_spread;
  Var value;

  constexpr explicit Normalized(Var norm)
      : axes(iota(norm->attributes.as<ops::Axis>().axis, norm.rank())), value(norm.operand(0)) {
    if (norm->is(ops::layer_norm)) value = deviations(value, axes);
    inverse_spread = 1 / sqrt(average(value * value) + norm->attributes.as<ops::Norm>().epsilon);
    value = value * inverse_spread;
  }

  constexpr Var average(Var of) const { return mean(of, axes, Reduced::keep); }
};

constexpr Var norm_by_input(Match& m) {
  const Normalized normalized(m.root());
  Var gradient = m[dy] * m[s];
  const Var along = normalized.average(gradient * normalized.value);
  if (m.root()->is(ops::layer_norm)) gradient = gradient - normalized.average(gradient);
  return (gradient - normalized.value * along) * normalized.inverse_spread;
}

constexpr Var norm_by_scale(Match& m) {
  return sum_to(m[dy] * Normalized(m.root()).value, m[x], m.root().shape());
}

constexpr Var norm_by_bias(Match& m) { return sum_to(m[dy], m[x], m.root().shape()); }

// clang-format off
template <class = void>
inline constexpr auto reductions = rule_set(
    rule("sum", node(ops::reduce_sum, x, s), [](Match& m) { return expand_like(m[dy], m[x]); }),
    rule("mean", node(ops::reduce_mean, x, s), spread_mean),
    rule("prod", node(ops::reduce_prod, x, s), times_other_factors),
    rule("amin", node(ops::reduce_min, x, s), share_among_ties),
    rule("amax", node(ops::reduce_max, x, s), share_among_ties),
    rule("cumsum", node(ops::cumsum, x), cumsum_from_the_end),
    rule("softmax", node(ops::softmax, x), through_softmax),
    rule("log-softmax", node(ops::log_softmax, x), through_log_softmax),
    rule("layer-norm", node(ops::layer_norm, x, s, any), norm_by_input),
    rule("layer-norm-scale", node(ops::layer_norm, any, x, any), norm_by_scale),
    rule("layer-norm-bias", node(ops::layer_norm, any, any, x), norm_by_bias),
    rule("rms-norm", node(ops::rms_norm, x, s), norm_by_input),
    rule("rms-norm-scale", node(ops::rms_norm, any, x), norm_by_scale));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
