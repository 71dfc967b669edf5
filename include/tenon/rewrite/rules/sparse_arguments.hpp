// A sparse tensor enters a loop or a branch as its three arrays, so that the products inside can
// read it as it is stored.
#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/rewrite/control_flow.hpp>
#include <tenon/rewrite/sparsity/convolutions.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr bool has_sparse_tensors(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].is(ops::block_sparse)) return true;
  return false;
}

namespace rules {

/// Any other reader would have the dense tensor made on every trip.
constexpr bool feeds_only_products(const Graph& graph, NodeId value) {
  for (const Graph::Output& output : graph.outputs())
    if (output.id == value) return false;
  for (NodeId id = value + 1; id < graph.size(); ++id) {
    const Node& user = graph[id];
    for (Index i = 0; i < user.operands.size(); ++i) {
      if (user.operands[i] != value) continue;
      bool is_fine = user.is(ops::matmul) ||
                     (user.is(ops::conv) && i == 1 && is_matrix_like(graph, user)) ||
                     (behind_transpose(graph, id) == value && feeds_only_products(graph, id));
      if (is_loop_or_branch(*user.op) && i >= first_invariant_operand(user)) {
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
constexpr Ints sparse_operands(const Graph& graph, const Node& node) {
  Ints found;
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

constexpr Var pass_arrays(Match& m) {
  Graph& graph = m.graph();
  const Node node = graph[m.root().id()];
  const Ints passed = sparse_operands(graph, node);
  if (passed.empty()) return m.decline("it takes no sparse tensor that only products read");
  Vec<Var> operands;
  for (Index i = 0; i < node.operands.size(); ++i) {
    if (passed.contains(i))
      operands.append(operands_of({graph, behind_transpose(graph, node.operands[i])}));
    else operands.push_back(m.root().operand(i));
  }
  Vec<Graph> bodies;
  for (const Graph& body : graph.subgraphs(node))
    bodies.push_back(taking_sparse(body, graph, node, passed));
  return all_results(
      results_of(internals(graph).add_encoded(*node.op, operands, node.attributes, bodies)));
}

template <class = void>
inline constexpr auto sparse_arguments =
    rule_set(rule("pass-sparse-arrays", patterns::node(is_loop_or_branch), pass_arrays));

} // namespace rules
} // namespace tenon::inline TENON_ABI::detail
