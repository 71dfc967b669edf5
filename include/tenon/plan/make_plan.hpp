// From a graph with static shapes to its plan.
#pragma once

#include <tenon/ops/attention.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/pool.hpp>
#include <tenon/plan/arena.hpp>
#include <tenon/plan/lowerings.hpp>
#include <tenon/rewrite/rules/sparse_arguments.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The heavy kernels have no 16-bit versions, so such nodes are computed in single precision.
constexpr bool is_widened(const Node& node) {
  return is_half_type(node.dtype) &&
         (node.is(ops::matmul) || node.is(ops::conv) || node.is(ops::conv_transpose) ||
          node.is(ops::conv_weight_gradient) || node.is(ops::max_pool_gradient) ||
          node.is(ops::max_pool) || node.is(ops::average_pool) || node.is(ops::softmax) ||
          node.is(ops::log_softmax) || is_fourier(node) || node.is(ops::cumsum) ||
          node.is(ops::weighted_gather) || node.is(ops::dequantize_matmul) ||
          is_attention(*node.op));
}

constexpr bool needs_expansion(const Graph& graph, const Node& node) {
  return node.op->kind == Op::Kind::composite && find_lowering(graph, node) == no_lowering;
}

constexpr bool is_plannable(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (is_widened(graph[id]) || needs_expansion(graph, graph[id])) return false;
  return true;
}

/// One round of replacing the nodes that no kernel takes as they are.
constexpr Graph expand_for_kernels(const Graph& graph) {
  return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    const Node& node = graph[id];
    if (is_widened(node)) {
      Vec<Var> operands = copier.operands(id);
      for (Var& operand : operands)
        if (is_floating(operand.dtype())) operand = tenon::cast(operand, DType::f32);
      copier.bind(
          id, tenon::cast(internals(copier.target).add_encoded(*node.op, operands, node.attributes),
                          node.dtype));
    } else if (needs_expansion(graph, node)) {
      copier.bind_results(id, node.op->expand(copier.operands(id), node.attributes));
    } else {
      copier.copy(id);
    }
  }));
}

constexpr void expand_until_plannable(Graph& graph) {
  while (!is_plannable(graph)) graph = expand_for_kernels(graph);
  if (has_subgraphs(graph) && has_sparse_tensors(graph))
    graph = rewrite_outer_control_flow(graph, list_rules(rules::sparse_arguments<>));
  claim_sparse_products(graph);
}

constexpr void lower_nodes(Planner& planner) {
  planner.lower_subgraph = [](Planner& outer, const Graph& subgraph, Span<Placed> inputs,
                              Span<Placed> outputs) {
    Graph body = with_choices_of(outer.graph, subgraph);
    expand_until_plannable(body);
    Planner inner(body, outer, inputs, outputs);
    lower_nodes(inner);
    outer.plan = static_cast<Plan&&>(inner.plan);
  };
  const Graph& graph = planner.graph;
  Ints chosen = Ints::filled(graph.size(), no_lowering);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (planner.usage.uses[id] == 0 || node.op->kind == Op::Kind::leaf) continue;
    chosen[id] = find_lowering(graph, node);
    if (chosen[id] == no_lowering || !node.is_static())
      fail(ErrorKind::unsupported, node.op->name,
           ": its sizes are not known before it runs, so it needs a Session");
    if (node.is(sparse_conv)) planner.has_sparse_convs = true;
    if (node.is(ops::append)) planner.wish(node.operands[1], appended_rows(planner, id));
    // Going backward gives a sum of two products to the later one, which has the other at hand.
    if (lowerings[chosen[id]].bias_axis != BiasAxis::no_epilogue)
      planner.fusion.add_chain(id, lowerings[chosen[id]].bias_axis,
                               planner.options.kernels.prepack);
  }
  planner.fusion.group_elementwise();

  for (NodeId id = 0; id < graph.size(); ++id) {
    if (chosen[id] == no_lowering || planner.fusion.root(id) != id) continue;
    const NodeId first = planner.fusion.is_in_chain(id) ? planner.fusion.chain(id).first : id;
    planner.begin(first);
    if (graph[id].size() == 0 && graph[id].result_count == 1)
      planner.allocate(id, row_major(graph[id].rank()), Fit::any);
    else lowerings[chosen[first]].lower(planner, first);
  }
  planner.write_outputs();
}

/// Expands `graph` in place as far as the kernels need; the plan numbers parameters as it then
/// does.
constexpr Plan make_plan(Graph& graph, const PlanOptions& options) {
  require_valid(options.kernels);
  expand_until_plannable(graph);
  Planner planner(graph, options);
  lower_nodes(planner);
  join_pipelines(planner.plan);
  planner.plan.borrows_outputs = options.borrows_outputs && !keeps_in_place(planner.plan);
  place_storages(planner.plan);
  return static_cast<Plan&&>(planner.plan);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
