// Activations as exporters spell them out, recognised so that a product can apply them as it goes.
#pragma once

#include <numbers>

#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// `x * gate / divisor`, grouped in any way.
template <int Size> constexpr auto gated(const Pattern<Size>& gate, double divisor) {
  const auto divided = [&](const auto& part) {
    return either(part * roughly(1 / divisor), part / divisor);
  };
  return either(divided(once(x * once(gate))),
                either(once(divided(x)) * once(gate), x * once(divided(gate))));
}

constexpr auto erf_gate(const auto& x) {
  using std::numbers::sqrt2;
  return 1 + erf(either(x / roughly(sqrt2), x * roughly(1 / sqrt2)));
}

constexpr auto tanh_gate(const auto& x) {
  const auto slope = roughly(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const auto bend = roughly(0.044715);
  const auto cubic = either(bend * either(x * x * x, pow(x, 3)), bend * x * x * x);
  return 1 + tanh(either(slope * (x + cubic), slope * x * (1 + bend * x * x)));
}

/// The constants are matched more roughly than a float64 is rounded.
constexpr bool is_at_most_single(Match& m) {
  return m.require(m.root().dtype() != DType::f64, "the elements are float64");
}

/// Unlike the other activations, this one is exact for many arguments.
constexpr bool can_be_hard_swish(Match& m) {
  return gives_floats(m) && is_at_most_single(m) && decides_no_ties(m);
}

constexpr Var as_softmax(Match& m) {
  if (!m[s]->has_integers() || m[s]->size() != 1) return m.decline("it is not over one axis");
  return softmax(m[x], m[s]->traced[0]);
}

// clang-format off
template <class Deferred = void>
inline constexpr auto activations = rule_set(
    rule("sigmoid", 1 / once(1 + exp(-x)), sigmoid(x), Changes::rounding),
    rule("silu", either(x * once(sigmoid(x)), x / once(1 + exp(-x))), silu(x), Changes::rounding),
    rule("gelu", gated(erf_gate(deferred<Deferred>(x)), 2), gelu(x), is_at_most_single,
         Changes::rounding),
    rule("gelu-tanh", gated(tanh_gate(deferred<Deferred>(x)), 2), gelu_tanh(x), is_at_most_single,
         Changes::rounding),
    rule("hard-swish", gated(clip(deferred<Deferred>(x) + 3, 0, 6), 6), hard_swish(x),
         can_be_hard_swish, Changes::rounding),
    rule("hard-swish-from-hard-sigmoid",
         x * once(clip(either(x * roughly(1. / 6), x / 6) + 0.5, 0, 1)), hard_swish(x),
         can_be_hard_swish, Changes::rounding),
    rule("softmax", as(y, exp(x - node(ops::reduce_max, x, s))) / node(ops::reduce_sum, y, s),
         as_softmax, Changes::rounding));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
