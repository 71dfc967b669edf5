// Fresh random numbers in each run. A graph is a function, so whatever runs it counts the runs.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ir/state.hpp>
#include <tenon/ops/random.hpp>

namespace tenon::inline TENON_ABI::detail {

/// False for a training step, which takes the random state as an input.
inline bool draws_from_weight(const Graph& graph) {
  const NodeId state = graph.find(random_state_name);
  if (state == no_node || !graph[state].is(ops::param)) return false;
  for (NodeId id = state; id < graph.size(); ++id)
    if (graph[id].is(ops::random) && graph[id].operands[1] == state) return true;
  return false;
}

/// The graph with one more input before its state, which must be last: a list of one int64 that is
/// added to the random state.
inline Graph with_run_count(const Graph& graph) {
  Text name("random_runs");
  while (graph.find(name) != no_node) name += '_';
  Graph counted = graph.empty_like();
  Copier copier(graph, counted);
  for (const NodeId id : graph.inputs().first(graph.inputs().size() - state_count(graph)))
    copier.copy(id);
  const Var count = counted.input(name, DType::i64, {1});
  copier.copy_inputs();
  for (const NodeId id : graph.params()) copier.copy(id);
  const NodeId state = graph.find(random_state_name);
  copier.bind(state, copier[state] + cast(count, graph[state].dtype));
  copier.copy_needed();
  copier.copy_outputs();
  return counted;
}

/// The same, if the graph draws, with the count as more state of its own.
inline Graph counting_its_runs(const Graph& graph) {
  if (!draws_from_weight(graph)) return graph;
  Graph counted = with_run_count(graph);
  const Var count(counted, counted.inputs()[graph.inputs().size() - state_count(graph)]);
  const Text next(next_prefix, count->name);
  counted.output(next, count + 1);
  return with_state_last(counted);
}

} // namespace tenon::inline TENON_ABI::detail
