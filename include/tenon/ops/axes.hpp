// Adding, dropping and merging axes. These are reshapes, also when dimensions are symbolic.
#pragma once

#include <tenon/ops/operators.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// x's extents on the axes from `first` up to `last`, each as a list of one int64.
constexpr Vec<Var> extents_between(Var x, Index first, Index last) {
  Vec<Var> extents;
  for (Index axis = first; axis < last; ++axis) extents.push_back(extent_of(x, axis));
  return extents;
}

/// The product of x's extents on the given axes, as a list of one int64.
constexpr Var extent_product(Var x, IntSpan axes) {
  if (axes.empty()) return x.graph().integers({1});
  Var count = extent_of(x, axes[0]);
  for (const Index axis : axes.from(1)) count = count * extent_of(x, axis);
  return count;
}

inline constexpr Index new_axis = -1;

constexpr Var reshape_to_axes(Var x, IntSpan axes) {
  Ints shape;
  for (const Index axis : axes) shape.push_back(axis == new_axis ? 1 : x.extent(axis));
  if (is_static(shape)) return reshape(x, shape);
  Vec<Var> extents;
  for (const Index axis : axes)
    extents.push_back(axis == new_axis ? x.graph().integers({1}) : extent_of(x, axis));
  return reshape(x, concat(extents, 0));
}

/// The same, compiled once: most operators use it, and it needs several others.
TENON_DECL Var select_axes_at_run_time(Var x, IntSpan axes);

/// Reshapes x to its own extents on `axes`, with 1 for each `new_axis`.
constexpr Var select_axes(Var x, IntSpan axes) {
  if (std::is_constant_evaluated()) return reshape_to_axes(x, axes);
  return select_axes_at_run_time(x, axes);
}

/// Makes `axes` absolute, or reports on behalf of `user` that they are not distinct axes of a
/// tensor of that rank.
constexpr bool check_axes(std::string_view user, Var x, Ints& axes, Index rank) {
  Inference check(nullptr, {}, {}, {});
  if (require_axes(check, axes, rank)) return true;
  internals(x.graph()).refuse(user, check.fault(), {x});
  return false;
}

} // namespace detail

/// Inserts axes of extent 1 at the given positions of the result: `unsqueeze<0>(x)` of [3] is [1,
/// 3].
constexpr Var unsqueeze(Var x, Ints axes) {
  const Index rank = x.rank() + axes.size();
  if (axes.empty() || !detail::check_axes("unsqueeze", x, axes, rank)) return x;
  Ints sources;
  for (Index axis = 0, next = 0; axis < rank; ++axis)
    sources.push_back(axes.contains(axis) ? detail::new_axis : next++);
  return detail::select_axes(x, sources);
}

TENON_TYPED_VIEW(unsqueeze)

/// Drops the given axes, whose extents must be 1: `squeeze<0>(x)` of [1, 3] is [3].
constexpr Var squeeze(Var x, Ints axes) {
  if (axes.empty() || !detail::check_axes("squeeze", x, axes, x.rank())) return x;
  Ints kept;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis)) kept.push_back(axis);
    else if (!detail::may_equal(x.extent(axis), 1))
      return detail::internals(x.graph()).refuse("squeeze", "extent is not 1", {x});
  }
  return detail::select_axes(x, kept);
}

TENON_TYPED_VIEW(squeeze)

/// A matrix whose rows count the axes before `axis`: `flatten<1>(x)` of [2, 3, 4] is [2, 12].
constexpr Var flatten(Var x, Index axis = 1) {
  axis = detail::absolute_axis(axis, x.rank());
  if (axis < 0 || axis > x.rank())
    return detail::internals(x.graph()).refuse("flatten", "axis is out of range", {x});
  return reshape(x, concat({detail::extent_product(x, detail::iota(0, axis)),
                            detail::extent_product(x, detail::iota(axis, x.rank()))},
                           0));
}

TENON_BUILD(flatten, ViewBuild, Options...)
TENON_TYPED_AS(flatten, (Index Axis = 1), detail::typed_forms::flatten<Axis>)

namespace detail {

/// Shapes a vector with one element for each channel so that it broadcasts along axis 1 of `like`.
constexpr Var along_channels(Var vector, Var like) {
  if (vector.rank() != 1 || like.rank() < 2 || !may_equal(vector.extent(0), like.extent(1)))
    return internals(like.graph()).refuse("bias", "needs one value a channel", {vector, like});
  return unsqueeze(vector, iota(1, like.rank() - 1));
}

} // namespace detail
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/axes.ipp>
#endif
