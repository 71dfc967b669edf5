// A sum over the elements that a mask selects is a sum of all of them with the others zeroed, and
// that has no size that depends on the data.
#pragma once

#include <tenon/ops/indexed.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/rewrite/rules/shapes.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// The mask `m[c]` covers the axes of `m[x]` from `first` on, which the selection made into one.
constexpr Var masked_sum(Match& m, Index first) {
  const Var mask = m[c];
  const Index end = first + mask.rank();
  if (mask.rank() == 0 || !must_equal(mask.shape(), m[x].shape().first(end).from(first)))
    return m.decline("the mask may not have the data's extents");
  if (!m[s]->has_integers()) return m.decline("the axes are not constant");
  Ints axes;
  for (const Index given : m[s]->traced) {
    const Index axis = absolute_axis(given, m.root().rank());
    if (axis == first) axes.append(iota(first, end));
    else axes.push_back(axis < first ? axis : axis + mask.rank() - 1);
  }
  if (!axes.contains(first)) return m.decline("the sum is not over the selection");
  const Var keeps = unsqueeze(cast(mask, DType::boolean), iota(mask.rank(), m[x].rank() - first));
  const Var zero = m.graph().scalar(m[x].dtype(), 0);
  return squeeze(sum(where(keeps, m[x], zero), axes, Reduced::keep), iota(first + 1, end));
}

constexpr Var sum_of_gather(Match& m) {
  if (m[c].rank() != 1 || m[k].rank() != 1) return m.decline("the mask is not a vector");
  if (m[k]->is(ops::gather) && m[k]->attributes.as<ops::Axis>().axis != 0)
    return m.decline("the indices are not all of the selection");
  return masked_sum(m, m[y]->attributes.as<ops::Axis>().axis);
}

constexpr Var sum_of_gather_nd(Match& m) {
  if (m[y]->attributes.as<ops::Axis>().axis != 0 ||
      m[t]->attributes.as<ops::Transpose>().order[0] != 1)
    return m.decline("the indices are not the mask's positions");
  return masked_sum(m, 0);
}

constexpr auto selected_indices() {
  const auto positions = node(ops::non_zero, c);
  return either(node(ops::reshape, either(positions, node(ops::transpose, positions)), any),
                node(ops::gather, positions, 0));
}

template <class = void>
inline constexpr auto selections = rule_set(
    rule("sum-of-compress",
         node(ops::reduce_sum, as(y, node(ops::gather, x, as(k, selected_indices()))), s),
         sum_of_gather, Changes::rounding),
    rule("sum-of-masked-select",
         node(ops::reduce_sum,
              as(y, node(ops::gather_nd, x, as(t, node(ops::transpose, node(ops::non_zero, c))))),
              s),
         sum_of_gather_nd, Changes::rounding));

} // namespace tenon::inline TENON_ABI::detail::rules
