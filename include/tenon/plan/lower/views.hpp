// Views cost no step, and a concatenation copies only the parts that were not written in place.
#pragma once

#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr void lower_view(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  Placed view = planner.value(node.operands[0]);
  if (!apply_view(planner.graph, node, view)) {
    const Placed source = view;
    view = planner.allocate(id, row_major(node.rank()));
    planner.emit_copy(
        source,
        {{view.offset, source.shape, dense_strides(source.shape)}, view.storage, view.dtype});
  }
  planner.bind(id, view);
}

inline constexpr Lowering view_lowering{
    [](const Graph&, const Node& node) { return is_view(node); }, lower_view};

constexpr void lower_concat(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index axis = node.attributes.as<ops::Axis>().axis;
  Placed largest = planner.value(node.operands[0]);
  for (const NodeId operand : node.operands)
    if (planner.value(operand).bytes() > largest.bytes()) largest = planner.value(operand);
  const Placed whole = planner.allocate(id, order_like(largest, node.shape), Fit::any);
  Index start = 0;
  for (const NodeId operand : node.operands) {
    const Index extent = planner.graph[operand].shape[axis];
    planner.emit_copy(planner.value(operand), whole.sliced(axis, start, extent));
    start += extent;
  }
}

inline constexpr Lowering concat_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::concat); }, lower_concat};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
