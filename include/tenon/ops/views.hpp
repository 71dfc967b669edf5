// The operators that only re-address elements, as arithmetic on strides. The planner and the typed
// views both use this.
#pragma once

#include <tenon/core/strides.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/slice.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Where a tensor's elements are, counted in elements from the start of some memory.
struct Layout {
  Index offset = 0;
  Ints shape;
  Ints strides;
};

constexpr bool is_view(const Node& node) {
  return node.is(ops::reshape) || node.is(ops::transpose) || node.is(ops::expand) ||
         node.is(ops::slice);
}

constexpr void slice_layout(Layout& layout, Index axis, SliceRange range) {
  layout.offset += range.start * layout.strides[axis];
  layout.shape[axis] = range.count;
  layout.strides[axis] *= range.step;
}

/// Turns the layout of a view's operand into that of its result. Fails, changing nothing, only for
/// a reshape that needs a copy.
constexpr bool apply_view(const Graph& graph, const Node& node, Layout& layout) {
  if (node.is(ops::slice)) {
    const IntSpan shape = graph[node.operands[0]].shape;
    for (Index axis = 0; axis < node.rank(); ++axis)
      slice_layout(layout, axis, slice_range_along(shape, axis, [&](Index operand) {
                     return graph[node.operands[operand]].traced;
                   }));
    return true;
  }
  Ints strides;
  if (node.is(ops::transpose))
    strides = permuted(layout.strides, node.attributes.as<ops::Transpose>().order);
  else if (node.is(ops::expand))
    strides = broadcast_strides(layout.shape, layout.strides, node.shape);
  else if (!reshape_strides(layout.shape, layout.strides, node.shape, strides)) return false;
  layout.shape = node.shape;
  layout.strides = strides;
  return true;
}

} // namespace tenon::inline TENON_ABI::detail
