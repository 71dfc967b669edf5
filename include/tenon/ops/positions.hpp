// Counting and numbering the elements of a tensor, whose extents may be symbolic.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/range.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A list of one int64.
constexpr Var element_count(Var x) { return extent_product(x, iota(0, x.rank())); }

/// Each element's position in row-major order.
constexpr Var positions_of(Var x) {
  const Var positions = range(element_count(x));
  return reshape(positions, shape_of(x));
}

} // namespace tenon::inline TENON_ABI::detail
