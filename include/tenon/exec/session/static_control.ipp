#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/static_control.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/plan/control_nodes.hpp>
#include <tenon/rewrite/bound.hpp>

namespace tenon::inline TENON_ABI::detail {

inline Var add_specialized_control(const Graph& owner, const Node& node, Span<Var> operands);

/// Input `i` of a subgraph stands for operand `i + 1`, but a loop's first counts its trips.
inline Graph specialize_subgraph(const Graph& subgraph, const Node& node, Span<Var> operands) {
  Graph special = subgraph.empty_like();
  Copier copier(subgraph, special);
  for (Index i = 0; i < subgraph.inputs().size(); ++i) {
    const NodeId id = subgraph.inputs()[i];
    const Var given = operands[i + 1];
    const Node& type = i == 0 && node.is(ops::loop) ? subgraph[id] : given.graph()[given.id()];
    // Plans share constants by the hashes of nodes, so an input is named for what it is given.
    const Text name("in", i, '_', static_cast<Index>(given->hash >> 1U));
    copier.bind(id, special.input(name, type.dtype, type.shape));
    if (given->is(ops::literal) && i + 1 >= first_invariant_operand(node))
      copier.bind(id, internals(special).copy_literal(type));
  }
  copier.for_each_needed([&](NodeId id) {
    const Node& inner = subgraph[id];
    if (inner.is(ops::loop) || inner.is(ops::if_else))
      copier.bind_results(
          id, results_of(add_specialized_control(subgraph, inner, copier.operands(id))));
    else copier.bind(id, fold_literals(copier.copy(id)));
  });
  copier.copy_outputs();
  return special;
}

inline Var add_specialized_control(const Graph& owner, const Node& node, Span<Var> operands) {
  Vec<Graph> subgraphs;
  for (const Graph& subgraph : owner.subgraphs(node))
    subgraphs.push_back(specialize_subgraph(subgraph, node, operands));
  return internals(operands[0].graph()).add_encoded(*node.op, operands, node.attributes, subgraphs);
}

/// The body with one more input, which its trips are counted from.
inline Graph counting_on(const Graph& body) {
  Graph counting = body.empty_like();
  Copier copier(body, counting);
  copier.copy_inputs();
  const NodeId trip = body.inputs()[0];
  copier.bind(trip, copier[trip] + counting.input("first", DType::i64, {}));
  copier.copy_needed();
  copier.copy_outputs();
  return counting;
}

/// The room does not depend on the trip count, so one plan serves every length.
inline Var add_loop_batch(const Graph& owner, const Node& node, Span<Var> operands) {
  constexpr Index batch_bytes = 1 << 16;
  constexpr Index most_trips = 1024;
  const Graph body = counting_on(specialize_subgraph(owner.subgraphs(node)[0], node, operands));
  const Index carried = node.attributes.as<ops::Loop>().carried;
  Index room = most_trips;
  for (Index i = 1 + carried; i < body.outputs().size(); ++i) {
    const Node& item = output_of(body, i);
    if (item.size() > 0)
      room = clamped<Index>(batch_bytes / size_of(item.dtype) / item.size(), 1, room);
  }
  return operands[0].graph().add(loop_batch, operands, LoopBatch{{carried}, room}, {&body, 1});
}

inline bool has_static_control(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!node.is_static() || (node.op->kind == Op::Kind::dynamic && !is_control(node)))
      return false;
    // A plan knows only the weights of its outermost graph.
    for (const Graph& subgraph : graph.subgraphs(node))
      if (!subgraph.params().empty() || !has_static_control(subgraph)) return false;
  }
  return true;
}

TENON_DECL std::optional<Graph> isolate_control(const Graph& graph, const Node& node,
                                                Span<Array> operands, Span<bool> is_signature,
                                                const RewriteOptions& rewrites) {
  Graph isolated = graph.empty_like();
  Copier copier(graph, isolated);
  Vec<Var> images;
  for (Index i = 0; i < operands.size(); ++i) {
    const Text name = made_up_name(graph, i);
    images.push_back(isolated.input(name, operands[i].dtype(), operands[i].shape()));
    if (i < first_invariant_operand(node) || i == node.operands.size()) continue;
    const Node& operand = graph[node.operands[i]];
    if (is_signature[i]) images[i] = make_literal(isolated, operands[i]);
    else if (operand.is(ops::param) || operand.is(ops::literal))
      images[i] = copier.copy(node.operands[i]);
  }
  isolated.set_origin(node.name);
  const auto add = node.is(ops::loop) ? add_loop_batch : add_specialized_control;
  for (const Var result : results_of(add(graph, node, images))) isolated.output("", result);
  isolated = simplify_bound(isolated, rewrites);
  if (!has_static_control(isolated)) return {};
  return isolated;
}

} // namespace tenon::inline TENON_ABI::detail
