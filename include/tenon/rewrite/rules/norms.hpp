// RMS norm and layer norm, recognised in steps: first the division by the root mean square, then
// the centring before it, and the scale and the bias after it.
#pragma once

#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// The first of `axes` if they are the last ones of `value`; otherwise -1.
constexpr Index first_of_trailing(Var axes, Var value) {
  if (!axes->has_integers() || axes->size() == 0) return -1;
  const Index first = value.rank() - axes->size();
  for (const Index axis : axes->traced)
    if (absolute_axis(axis, value.rank()) < first) return -1;
  return first;
}

/// One number in the shape that a norm from `axis` on takes its scale and bias in.
constexpr Var neutral(Var value, Index axis, double number) {
  return expand(value.graph().scalar(value.dtype(), number), value.shape().from(axis));
}

/// Sixteen-bit squares overflow as they are written, and would not in a norm.
constexpr Var as_rms_norm(Match& m) {
  if (!can_regroup(m)) return {};
  const Index axis = first_of_trailing(m[s], m[x]);
  if (axis < 0 || !is_static(m[x].shape().from(axis)))
    return m.decline("the mean is not over the last axes, or their extents are not constant");
  if (m[c]->size() != 1 || !(m.number(c) >= 0 && m.number(c) < 1e15))
    return m.decline("epsilon is not one small number");
  if (static_cast<float>(m.number(c)) != m.number(c)) return m.decline("epsilon is not a float32");
  return rms_norm(m[x], neutral(m[x], axis, 1),
                  {static_cast<int>(axis), static_cast<float>(m.number(c))});
}

constexpr Var as_layer_norm(Match& m) {
  const Attributes attributes = m.root()->attributes;
  const Index axis = attributes.as<ops::Axis>().axis;
  if (first_of_trailing(m[s], m[x]) != axis || !is_static(m[x].shape().from(axis)))
    return m.decline("the means are over different axes");
  return internals(m.graph()).add_encoded(ops::layer_norm, {m[x], m[w], neutral(m[x], axis, 0)},
                                          attributes);
}

/// Makes `m[w]` the norm's operand at `Position`.
template <Index Position> constexpr Var absorb_into_norm(Match& m) {
  const Var norm = m[y];
  if (is_half_type(norm.dtype())) return m.decline("in 16 bits, the rounding between them shows");
  const IntSpan shape = norm.shape().from(norm->attributes.as<ops::Axis>().axis);
  if (!m[w]->is_static() || !is_static(shape) || !fits_within(m[w].shape(), norm.shape()) ||
      m[w].rank() < shape.size() || m[w].shape().from(m[w].rank() - shape.size()) != shape ||
      m[w]->size() != product(shape))
    return m.decline("the operand does not have the normalised shape");

  return with_operand(norm, Position, reshape(m[w], shape));
}

constexpr auto filled_with(double value) {
  return either(number(value), node(ops::expand, value, any));
}

constexpr auto normalised(const auto& x) {
  const auto mean_square = node(ops::reduce_mean, either(x * x, pow(x, 2)), s) + uniform(c);
  const auto root = once(either(sqrt(mean_square), pow(mean_square, 0.5)));
  return either(x / root, x * either(1 / root, pow(mean_square, -0.5)));
}

template <class Deferred = void>
inline constexpr auto norms = rule_set(
    rule("rms-norm", normalised(deferred<Deferred>(x)), as_rms_norm, Changes::rounding),
    rule("layer-norm", node(ops::rms_norm, once(x - node(ops::reduce_mean, x, s)), w),
         as_layer_norm, Changes::rounding),
    rule("norm-scale",
         once(as(y, either(node(ops::rms_norm, x, filled_with(1)),
                           node(ops::layer_norm, x, filled_with(1), filled_with(0))))) *
             fixed(w),
         absorb_into_norm<1>, Changes::rounding),
    rule("norm-bias", once(as(y, node(ops::layer_norm, x, any, filled_with(0)))) + fixed(w),
         absorb_into_norm<2>, Changes::rounding));

} // namespace tenon::inline TENON_ABI::detail::rules
