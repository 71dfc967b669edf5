// State: what a graph carries from one run to the next.
//
// An output named "next:" and the name of an input or a weight is its next value. That is all the
// IR knows, so every pass and every file keeps state as it keeps any input and output.
#pragma once

#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr std::string_view next_prefix = "next:";

constexpr bool is_update(const Graph::Output& output) {
  return output.name.view().starts_with(next_prefix);
}

/// The input or the weight whose next value `output` is, or `no_node`.
constexpr NodeId updated_by(const Graph& graph, const Graph::Output& output) {
  return is_update(output) ? graph.find(output.name.view().substr(next_prefix.size())) : no_node;
}

constexpr bool is_next_state(const Graph& graph, const Graph::Output& output) {
  const NodeId id = updated_by(graph, output);
  return id != no_node && graph[id].is(ops::input);
}

constexpr Index state_count(const Graph& graph) {
  Index count = 0;
  for (const Graph::Output& output : graph.outputs()) count += is_next_state(graph, output) ? 1 : 0;
  return count;
}

/// For each input, the number of the output that is its next value, or -1.
constexpr Ints next_outputs(const Graph& graph) {
  Ints numbers = Ints::filled(graph.inputs().size(), -1);
  for (Index i = 0; i < graph.outputs().size(); ++i) {
    const Graph::Output& output = graph.outputs()[i];
    if (!is_next_state(graph, output)) continue;
    const Node& state = graph[updated_by(graph, output)];
    if (numbers[state.payload] >= 0) fail("state '", state.name, "' is updated twice in one step");
    if (graph[output.id].dtype != state.dtype || !may_equal(graph[output.id].shape, state.shape))
      fail("state '", state.name, "' is ", describe(state.dtype, state.shape),
           ", but its next value is ", describe(graph[output.id].dtype, graph[output.id].shape));
    numbers[state.payload] = i;
  }
  return numbers;
}

/// The same graph with its state as the last inputs, and the next values as the last outputs, in
/// the same order.
constexpr Graph with_state_last(Graph graph) {
  const Index count = state_count(graph);
  if (count == 0) return graph;
  const Ints next = next_outputs(graph);
  bool is_in_order = true;
  for (Index i = 1; i <= count; ++i)
    is_in_order = is_in_order && next[next.size() - i] == graph.outputs().size() - i;
  if (is_in_order) return graph;
  Graph ordered = graph.empty_like();
  Copier copier(graph, ordered);
  for (Index i = 0; i < next.size(); ++i)
    if (next[i] < 0) copier.copy(graph.inputs()[i]);
  copier.copy_inputs();
  for (const NodeId id : graph.params()) copier.copy(id);
  copier.copy_needed();
  for (const Graph::Output& output : graph.outputs())
    if (!is_next_state(graph, output))
      ordered.output(output.name, copier[output.id], output.declared_shape);
  for (const Index number : next)
    if (number >= 0)
      ordered.output(graph.outputs()[number].name, copier[graph.outputs()[number].id]);
  return ordered;
}

} // namespace tenon::inline TENON_ABI::detail
