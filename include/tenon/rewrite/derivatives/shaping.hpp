// What the derivative rules share: their variables, and shape arithmetic that holds for symbols.
//
// A rule's pattern calls the operand that it differentiates `x`, and the gradient of the matched
// node is `dy`. An operand with no slope has the replacement `zero`.
#pragma once

#include <tenon/ops/positions.hpp>
#include <tenon/ops/window_gradients.hpp>
#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

using namespace patterns;

inline constexpr Variable dy = variable('d');
inline constexpr Pattern<1> zero = number(0);

constexpr Var reshape_like(Var value, Var like) {
  if (must_equal(value.shape(), like.shape())) return value;
  return reshape(value, shape_of(like));
}

constexpr Var expand_like(Var value, Var like) {
  if (must_equal(value.shape(), like.shape())) return value;
  return expand(value, shape_of(like));
}

/// Sums along `axis` if `extent`, which is known only at run time, turns out to be 1.
constexpr Var sum_if_stretched(Var gradient, Index axis, Var extent) {
  Vec<Var> shape = extents_between(gradient, 0, gradient.rank());
  shape[axis] = where(extent == 1, shape[axis], 1);
  shape.insert(axis + 1, extent);
  return sum(reshape(gradient, concat(shape, 0)), {axis});
}

/// Without padding, every window of a max pool hands its share to one pixel. A sum over the pixels
/// may then as well be over the windows, which are fewer.
constexpr Var sum_of_gradient(Var gradient, IntSpan axes) {
  bool sums_windows =
      gradient->is(ops::max_pool_gradient) && !gradient->attributes.as<Window>().is_padded();
  for (Index axis = 2; axis < gradient.rank(); ++axis)
    sums_windows = sums_windows && axes.contains(axis);
  return sum(sums_windows ? gradient.operand(1) : gradient, axes, Reduced::keep);
}

/// Undoes the broadcasting of `operand` with a tensor of the shape `other`.
constexpr Var sum_to(Var gradient, Var operand, IntSpan other) {
  const Index rank = gradient.rank();
  const Index added = rank - operand.rank();
  Ints summed;
  Ints uncertain;
  for (Index axis = 0; axis < rank; ++axis) {
    const Index other_axis = axis - (rank - other.size());
    if (other_axis < 0 || other[other_axis] == 1) continue;
    const Index extent = axis < added ? 1 : operand.extent(axis - added);
    if (extent == 1) summed.push_back(axis);
    else if (is_symbolic(extent) && !must_equal(extent, other[other_axis]))
      uncertain.push_back(axis);
  }
  gradient = sum_of_gradient(gradient, summed);
  for (const Index axis : uncertain)
    gradient = sum_if_stretched(gradient, axis, extent_of(operand, axis - added));
  return added == 0 ? gradient : reshape_like(gradient, operand);
}

/// x with `before` and `after` zeros along one axis; each amount is a list of one int64.
constexpr Var pad_axis(Var x, Index axis, Var before, Var after) {
  Graph& graph = x.graph();
  Vec<Var> amounts = Vec<Var>::filled(2 * x.rank(), graph.integers({0}));
  amounts[axis] = before;
  amounts[x.rank() + axis] = after;
  return graph.add(ops::pad, {x, concat(amounts, 0), graph.scalar(x.dtype(), 0)},
                   {PadMode::constant});
}

/// x from `starts` up to `ends` on `axes`.
constexpr Var slice_between(Var x, Var starts, Var ends, IntSpan axes) {
  Graph& graph = x.graph();
  return graph.add(ops::slice, {x, starts, ends, graph.integers(axes),
                                graph.integers(Ints::filled(axes.size(), 1))});
}

} // namespace tenon::inline TENON_ABI::detail::derivatives
