// A sparse tensor enters a loop or a branch as its three arrays, so that the products inside can
// read it as it is stored.
#pragma once

#include <tenon/plan/control_nodes.hpp>
#include <tenon/plan/sparse/products.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Any other reader would have the dense tensor made on every trip.
constexpr bool feeds_only_products(const Graph& graph, NodeId value) {
  for (const Graph::Output& output : graph.outputs())
    if (output.id == value) return false;
  for (NodeId id = value + 1; id < graph.size(); ++id) {
    const Node& user = graph[id];
    for (Index i = 0; i < user.operands.size(); ++i) {
      if (user.operands[i] != value) continue;
      bool is_fine = user.is(ops::matmul) ||
                     (user.is(ops::conv) && i == 1 && !lacks_sparse_kernel(graph, user)) ||
                     (behind_transpose(graph, id) == value && feeds_only_products(graph, id));
      if (is_control(user) && i >= first_invariant_operand(user)) {
        is_fine = true;
        for (const Graph& body : graph.subgraphs(user))
          is_fine = is_fine && feeds_only_products(body, body.inputs()[i - 1]);
      }
      if (!is_fine) return false;
    }
  }
  return true;
}

/// Which operands of the node are to be passed that way.
constexpr Ints sparse_arguments(const Graph& graph, const Node& node) {
  Ints found;
  if (!is_control(node)) return found;
  for (Index i = first_invariant_operand(node); i < node.operands.size(); ++i) {
    bool is_passed = is_sparse(graph, node.operands[i]);
    for (const Graph& body : graph.subgraphs(node))
      is_passed = is_passed && feeds_only_products(body, body.inputs()[i - 1]);
    if (is_passed) found.push_back(i);
  }
  return found;
}

constexpr Graph taking_sparse(const Graph& body, const Graph& outer, const Node& node,
                              IntSpan arguments) {
  Graph taking = body.empty_like();
  Copier copier(body, taking);
  for (Index i = 0; i < body.inputs().size(); ++i) {
    const NodeId id = body.inputs()[i];
    if (!arguments.contains(i + 1)) {
      copier.copy(id);
      continue;
    }
    const NodeId stored = behind_transpose(outer, node.operands[i + 1]);
    Vec<Var> parts;
    for (const NodeId part : outer[stored].operands)
      parts.push_back(taking.input(Text(body[id].name, '%', parts.size()), outer[part].dtype,
                                   outer[part].shape));
    const Var sparse = block_sparse(parts[0], parts[1], parts[2], outer[stored].shape);
    copier.bind(id, stored == node.operands[i + 1] ? sparse : transpose(sparse));
  }
  copier.copy_needed();
  copier.copy_outputs();
  return taking;
}

constexpr void copy_passing_sparse(Copier& copier, NodeId id, IntSpan arguments) {
  const Graph& graph = copier.source;
  const Node& node = graph[id];
  Vec<Var> operands;
  for (Index i = 0; i < node.operands.size(); ++i) {
    if (arguments.contains(i))
      operands.append(copier.operands(behind_transpose(graph, node.operands[i])));
    else operands.push_back(copier[node.operands[i]]);
  }
  Vec<Graph> bodies;
  for (const Graph& body : graph.subgraphs(node))
    bodies.push_back(taking_sparse(body, graph, node, arguments));
  copier.bind_results(
      id, results_of(
              internals(copier.target).add_encoded(*node.op, operands, node.attributes, bodies)));
}

constexpr void pass_sparse_arguments(Graph& graph) {
  NodeId first = 0;
  while (first < graph.size() &&
         (graph[first].subgraph_count == 0 || sparse_arguments(graph, graph[first]).empty()))
    ++first;
  if (first == graph.size()) return;
  graph = without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    const Ints arguments = sparse_arguments(graph, graph[id]);
    if (arguments.empty()) copier.copy(id);
    else copy_passing_sparse(copier, id, arguments);
  }));
}

} // namespace tenon::inline TENON_ABI::detail
