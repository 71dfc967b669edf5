// Prepares a graph for a `Model` or a `Session` to hold its state.
#pragma once

#include <tenon/exec/held_state.hpp>
#include <tenon/ir/state.hpp>
#include <tenon/ops/append.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI::detail {

/// If `next` is the end of `state` joined with newer steps, as `with_history` writes it, this is
/// the node that joins them. Otherwise it is `no_node`.
constexpr NodeId sliding_window_of(const Graph& graph, NodeId state, NodeId next) {
  const Node& tail = graph[next];
  if (!tail.is(ops::slice) || !tail.is_static() || tail.size() == 0 ||
      tail.shape != graph[state].shape)
    return no_node;
  const Node& seen = graph[tail.operands[0]];
  if (!seen.is(ops::concat) || seen.operands[0] != state || !seen.is_static() ||
      seen.size() == tail.size())
    return no_node;
  for (const NodeId bound : tail.operands.from(1))
    if (!graph[bound].has_integers()) return no_node;
  for (Index axis = 0; axis < tail.rank(); ++axis) {
    const SliceRange range = slice_range_along(
        seen.shape, axis, [&](Index operand) { return graph[tail.operands[operand]].traced; });
    if (range.step != 1 || range.start + range.count != seen.shape[axis]) return no_node;
  }
  return tail.operands[0];
}

/// The graph with its state last, and a slot for each part of that. A sliding window has its axis
/// outermost, and its output is the whole window: the history, then the new steps.
struct InPlaceState {
  Graph graph;
  Vec<StateSlot> slots;

  constexpr explicit InPlaceState(Graph given, bool slides_windows = true)
      : graph(with_state_last(static_cast<Graph&&>(given))) {
    const Index count = state_count(graph);
    Ints windows;
    for (Index i = 0; i < count; ++i) {
      const NodeId id = graph.inputs()[graph.inputs().size() - count + i];
      const NodeId next = graph.outputs()[graph.outputs().size() - count + i].id;
      StateSlot slot{graph[id].name, graph[id].dtype, graph[id].shape};
      windows.push_back(slides_windows ? sliding_window_of(graph, id, next) : no_node);
      if (windows[i] != no_node) {
        slot.axis = graph[windows[i]].attributes.as<ops::Axis>().axis;
        slot.new_steps = graph[windows[i]].shape[slot.axis] - slot.shape[slot.axis];
      }
      slots.push_back(slot);
    }
    if (windows != Ints::filled(count, no_node)) graph = with_windows_appended(windows);
  }

private:
  constexpr Graph with_windows_appended(IntSpan windows) const {
    Graph result = graph.empty_like();
    Copier copier(graph, result);
    const Index first = graph.inputs().size() - slots.size();
    for (const NodeId id : graph.inputs().first(first)) copier.copy(id);
    Vec<Var> rows;
    for (Index i = 0; i < slots.size(); ++i) {
      const StateSlot& slot = slots[i];
      Ints order = iota(0, slot.shape.size());
      if (slot.is_window()) order = with_outermost(slot.axis, order.size());
      rows.push_back(result.input(slot.name, slot.dtype, permuted(slot.shape, order)));
      copier.bind(graph.inputs()[first + i], transpose(rows[i], inverse_permutation(order)));
    }
    for (const NodeId id : graph.params()) copier.copy(id);
    copier.for_each_needed([&](NodeId id) {
      const Node& node = graph[id];
      const bool follows_input = node.is(ops::concat) && graph[node.operands[0]].is(ops::input);
      const Index i = follows_input ? graph[node.operands[0]].payload - first : -1;
      if (i < 0 || windows[i] != id) return (void)copier.copy(id);
      const Index axis = slots[i].axis;
      const Vec<Var> parts = copier.operands(id);
      const Var added = parts.size() == 2 ? parts[1] : concat(parts.span().from(1), axis);
      rows[i] = result.add(ops::append, {rows[i], added}, ops::Axis{axis});
      copier.bind(id, transpose(rows[i], inverse_permutation(with_outermost(axis, node.rank()))));
    });
    Index i = slots.size() - graph.outputs().size();
    for (const Graph::Output& output : graph.outputs()) {
      if (i >= 0 && slots[i].is_window()) result.output(output.name, rows[i]);
      else result.output(output.name, copier[output.id], output.declared_shape);
      ++i;
    }
    return result;
  }
};

} // namespace tenon::inline TENON_ABI::detail
