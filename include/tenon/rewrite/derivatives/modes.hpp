// Forward mode and Jacobians, both made from reverse mode. Here a function is a graph without
// parameters, whose inputs and outputs are known by position.
#pragma once

#include <tenon/rewrite/derivatives/directions.hpp>
#include <tenon/rewrite/derivatives/sweep.hpp>

namespace tenon::inline TENON_ABI::detail {

/// From a function to one that takes its inputs and then a tangent for each of `inputs`, and gives
/// the tangents of `outputs`. A pullback is linear in its seeds, so its own pullback by those, at
/// any point, is this map.
template <class Deferred>
constexpr Graph pushforward_of(const Graph& function, IntSpan inputs, IntSpan outputs) {
  const Index count = function.inputs().size();
  const Graph transposed =
      pullback_of<Deferred>(pullback_of<Deferred>(function, inputs, outputs),
                            iota(count, count + outputs.size()), iota(0, inputs.size()));
  Graph pushforward = empty_subgraph(function);
  Vec<Var> arguments = copy_inputs_of(function, pushforward);
  const Vec<Var> tangents = add_subgraph_inputs(pushforward, picked(arguments, inputs));
  for (const Var result : picked(inline_graph(pushforward, function, arguments), outputs))
    arguments.push_back(full_like(result, 0));
  arguments.append(tangents);
  add_subgraph_outputs(pushforward, inline_graph(pushforward, transposed, arguments));
  return without_dead_code(pushforward);
}

/// The derivative of each element of `result`, the function's first output at `arguments`, by each
/// element of one input. It is built by rows or by columns, whichever are fewer.
template <class Deferred>
constexpr Var jacobian_of(const Graph& function, Span<Var> arguments, Var result, Index input) {
  const Var source = arguments[input];
  const Var result_shape = shape_of(result);
  const Var shape = concat({result_shape, shape_of(source)}, 0);
  if (source->is_static() && result->is_static() && source->size() < result->size()) {
    const Graph pushforward = pushforward_of<Deferred>(function, {input}, {0});
    const Var columns = derivatives::Directions(pushforward, arguments, source).results();
    return reshape(transpose(flatten(cast(columns, source.dtype()))), shape);
  }
  const Graph pullback = pullback_of<Deferred>(function, {input}, {0});
  return reshape(derivatives::Directions(pullback, arguments, result).results(), shape);
}

/// The Jacobian of one value of a graph by any other, which stands for an input of the nodes
/// between.
template <class Deferred> constexpr Var jacobian_between(Var result, Var source) {
  const Graph& graph = result.graph();
  Vec<bool> is_needed = Vec<bool>::filled(graph.size(), false);
  is_needed[result.id()] = true;
  for (NodeId id = result.id(); id >= 0; --id)
    if (is_needed[id] && id != source.id())
      for (const NodeId operand : graph[id].operands) is_needed[operand] = true;

  Graph function = empty_subgraph(graph);
  Copier copier(graph, function);
  Vec<Var> arguments{source};
  const Var variable = add_subgraph_input(function, source.dtype(), source.shape());
  for (NodeId id = 0; id <= result.id(); ++id) {
    const Node& node = graph[id];
    if (id == source.id()) {
      copier.bind(id, variable);
    } else if (is_needed[id] && (node.is(ops::input) || node.is(ops::param))) {
      arguments.push_back({result.graph(), id});
      copier.bind(id, add_subgraph_input(function, node.dtype, node.shape));
    } else if (is_needed[id] && !copier.has(id)) {
      copier.copy(id);
    }
  }
  add_subgraph_outputs(function, {copier[result.id()]});
  return jacobian_of<Deferred>(function, arguments, result, 0);
}

} // namespace tenon::inline TENON_ABI::detail
