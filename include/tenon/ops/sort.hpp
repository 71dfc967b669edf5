// Sorting along an axis. NaN is the largest, and equal elements keep their order.
#pragma once

#include <tenon/ops/extents.hpp>
#include <tenon/ops/top_k.hpp>

namespace tenon::inline TENON_ABI {

/// The positions that the elements of `sort` come from: `argsort(x)` of [5, 9, 0] is [2, 0, 1].
constexpr Var argsort(Var x, Index axis = -1, bool descending = false) {
  if (!detail::check_axis("sort", x, axis)) return x;
  return top_k(x, detail::extent_of(x, axis), axis, descending).indices;
}
TENON_TYPED(argsort, (Index Axis = -1, bool Descending = false), Axis, Descending)

/// `sort(x)` of [5, 9, 0] is [0, 5, 9], and `sort<0, true>(x)` is [9, 5, 0].
constexpr Var sort(Var x, Index axis = -1, bool descending = false) {
  return gather_elements(x, argsort(x, axis, descending), axis);
}
TENON_TYPED(sort, (Index Axis = -1, bool Descending = false), Axis, Descending)

} // namespace tenon::inline TENON_ABI
