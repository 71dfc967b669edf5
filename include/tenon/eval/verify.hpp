// The verifier: checks a graph against the shape rules from scratch, and a transformed graph
// against the one that it was made from.
#pragma once

#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Whether `after` has the type and shape of `before`, or says more where that was unknown.
constexpr bool has_type_of(const Node& after, const Node& before) {
  if (before.dtype != after.dtype || before.rank() != after.rank()) return false;
  for (Index axis = 0; axis < before.rank(); ++axis)
    if (before.shape[axis] != after.shape[axis] && before.shape[axis] != unknown) return false;
  return true;
}

/// Raises an `Error` unless `after` can be called in place of `before`.
constexpr void verify_interface(const Graph& before, const Graph& after) {
  if (after.inputs().size() != before.inputs().size()) fail("the number of inputs changed");
  if (after.outputs().size() != before.outputs().size()) fail("the number of outputs changed");
  for (Index i = 0; i < before.inputs().size(); ++i) {
    const Node& was = before[before.inputs()[i]];
    const Node& is = after[after.inputs()[i]];
    if (is.name != was.name || is.dtype != was.dtype || is.shape != was.shape)
      fail("input '", was.name, "' changed its name or type");
  }
  for (Index i = 0; i < before.outputs().size(); ++i) {
    const Graph::Output& was = before.outputs()[i];
    const Graph::Output& is = after.outputs()[i];
    if (is.name.view() != was.name.view()) fail("output '", was.name, "' changed its name");
    if (!has_type_of(after[is.id], before[was.id]))
      fail("output '", was.name, "' was ", type_text(before, before[was.id]), " and is now ",
           type_text(after, after[is.id]));
  }
  for (const NodeId id : after.params()) {
    const NodeId old = before.find(after[id].name);
    if (old != no_node && before[old].is(ops::param) && before.value_of(before[old]).has_value() &&
        !after.value_of(after[id]).has_value())
      fail("weight '", after[id].name, "' lost its value");
  }
}

constexpr void verify_node(const Graph& graph, NodeId id, Copier& copier) {
  const Node& node = graph[id];
  for (const NodeId operand : node.operands)
    if (operand < 0 || operand >= id) fail("node ", id, " comes before one of its operands");
  if (node.op->kind != Op::Kind::leaf)
    copier.bind_results(id, results_of(copier.with_shape_rule(id, graph.subgraphs(node))));
  const Var fresh = copier.has(id) ? copier[id] : copier.copy(id);
  if (fresh.dtype() != node.dtype || fresh.shape() != node.shape)
    fail("node ", id, " (", node.op->name, ") is ", type_text(graph, node), ", but its rule gives ",
         type_text(graph, copier.target[fresh.id()]));
}

} // namespace detail

/// Runs every shape rule again, and raises an `Error` that names the first fault in `graph` or its
/// subgraphs. `run_pass` does so by itself.
///
///     verify(my_transformation(graph));
constexpr void verify(const Graph& graph) {
  if (!detail::fault_of(graph).empty())
    detail::fail("the graph was refused: ", detail::fault_of(graph));
  Graph fresh = graph.empty_like();
  detail::Copier copier(graph, fresh);
  for (NodeId id = 0; id < graph.size(); ++id) {
    detail::verify_node(graph, id, copier);
    for (const Graph& subgraph : graph.subgraphs(graph[id])) verify(subgraph);
  }
}

} // namespace tenon::inline TENON_ABI
