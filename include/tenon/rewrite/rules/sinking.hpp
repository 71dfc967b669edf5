// Moves transposes and reshapes past elementwise operators, toward the outputs. There they meet and
// cancel, and what they stood between can fuse.
#pragma once

#include <tenon/rewrite/rules/shapes.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// Moving every operator through a long run of views would take quadratic time.
constexpr bool is_short_run(Match& m, Var view) {
  constexpr int longest = 3;
  for (int i = 0; i < longest && is_rearrangement(*view->op); ++i) view = view.operand(0);
  return m.require(!is_rearrangement(*view->op), "too many views precede it");
}

/// Whether the root has the shape of `view`, whatever its other operands are.
constexpr bool sets_the_shape(Match& m, Var view) {
  for (const Var operand : operands_of(m.root()))
    if (operand.id() != view.id() && !fits_within(operand.shape(), view.shape()))
      return m.require(false, "another operand may broadcast it");
  return true;
}

constexpr Var sink_transpose(Match& m) {
  const Var view = m[t];
  const IntSpan order = view->attributes.as<ops::Transpose>().order;
  const auto is_alike = [&](Var other) {
    return other->is(ops::transpose) && other->attributes.as<ops::Transpose>().order == order;
  };
  if (!is_short_run(m, view) || !sets_the_shape(m, view)) return {};
  Vec<Var> operands = operands_of(m.root());
  for (const Var operand : operands)
    if (!is_alike(operand) && operand->size() != 1 &&
        !(m.is_fixed(operand) && operand->is_static()))
      return m.decline("another operand would need transposing");
  for (Var& operand : operands) {
    if (is_alike(operand)) {
      operand = operand.operand(0);
    } else if (operand->size() != 1) {
      const Ints units = Ints::filled(view.rank() - operand.rank(), 1);
      operand = transpose(reshape(operand, concatenated(units, operand.shape())),
                          inverse_permutation(order));
    }
  }
  return transpose(reapply(m.root(), operands), order);
}

/// Whether `operand` broadcasts in the same way before a reshape as after it.
constexpr bool ignores_reshape(Var operand, Var view) {
  const Var source = view.operand(0);
  if (operand.rank() > source.rank()) return false;
  if (operand->size() == 1) return true;
  return must_equal(source.shape().from(source.rank() - operand.rank()),
                    view.shape().from(view.rank() - operand.rank()));
}

constexpr Var sink_reshape(Match& m) {
  const Var view = m[t];
  if (!is_short_run(m, view) || !sets_the_shape(m, view)) return {};
  if (view->is_traced) return m.decline("it is part of a shape");
  Vec<Var> operands = operands_of(m.root());
  for (Var& operand : operands) {
    const bool is_alike = operand->is(ops::reshape) && must_equal(operand.shape(), view.shape()) &&
                          must_equal(operand.operand(0).shape(), m[x].shape());
    if (is_alike || operand.id() == view.id()) operand = operand.operand(0);
    else if (!ignores_reshape(operand, view) || !(m.is_fixed(operand) || operand->size() == 1))
      return m.decline("another operand would need reshaping");
  }
  return with_operand(view, 0, reapply(m.root(), operands));
}

constexpr bool is_biased_product(const Match& m, Var value) {
  if (value->is(ops::add)) {
    if (m.is_fixed(value.operand(1))) value = value.operand(0);
    else if (m.is_fixed(value.operand(0))) value = value.operand(1);
  }
  return is_product(*value->op);
}

/// A product can add a residual as it stores its result, but not from behind a reshape.
constexpr Var add_residual_before_reshape(Match& m) {
  if (is_biased_product(m, m[y]) && m.is_used_once(m[y]))
    return m.decline("the other product takes the addition");
  if (!m[x]->is_static() || !m[y]->is_static() || m[y].shape() != m[t].shape())
    return m.decline("the shapes differ or are not constant");
  return reshape(m[x] + reshape(m[y], m[x].shape()), m[t].shape());
}

template <class = void>
inline constexpr auto sinking = rule_set(
    rule("sink-transpose", user_of(is_elementwise, once(varying(as(t, node(ops::transpose, x))))),
         sink_transpose),
    rule("sink-reshape", user_of(is_elementwise, once(varying(as(t, node(ops::reshape, x, any))))),
         sink_reshape),
    rule("residual-before-reshape",
         once(as(t, node(ops::reshape, as(x, biased_product), any))) + varying(y),
         add_residual_before_reshape));

} // namespace tenon::inline TENON_ABI::detail::rules
