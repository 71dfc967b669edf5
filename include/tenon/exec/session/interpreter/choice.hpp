// Which graphs a session interprets. The answers depend only on the graph and the sizes.
#pragma once

#include <algorithm>

#include <tenon/exec/session/interpreter/operation.hpp>
#include <tenon/exec/session/stages.hpp>
#include <tenon/ops/quantized.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>
#include <tenon/plan/control_nodes.hpp>

namespace tenon::inline TENON_ABI::detail::interpreter {

/// Not if it has layers that need to be planned together: for their layouts, or because their
/// weights are stored in another form.
inline bool can_interpret(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is(ops::conv) || node.is(ops::conv_transpose) || node.is(ops::dequantize_matmul) ||
        node.is(ops::unpack_int4) || node.is_sparse() || node.is(ops::reshape_to_any_rank))
      return false;
    for (const Graph& subgraph : graph.subgraphs(node))
      if (!can_interpret(subgraph)) return false;
  }
  return !has_quantized_nodes(graph);
}

/// A stage with such nodes has work enough to repay a plan.
inline bool has_layers(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].is(ops::matmul) || graph[id].op->kind == Op::Kind::composite) return true;
  return false;
}

/// Whether making a plan for these inputs would take longer than it saves in one run.
inline bool is_too_light_to_plan(const Stage& stage, Span<Array> inputs) {
  // Planning a node takes about as long as an unfused pass over this many. An estimate.
  constexpr Index most_elements = 32768;
  const Graph& region = stage.region;
  for (NodeId id = 0; id < region.size(); ++id) {
    const Node& node = region[id];
    if (node.is(ops::shape_of)) continue;
    for (Index i = 0; i < node.operands.size(); ++i) {
      const Node& operand = region[node.operands[i]];
      const bool is_picked_from = i == 0 && is_gather(node);
      if (operand.is(ops::input) && !is_picked_from &&
          inputs[operand.payload].size() > most_elements)
        return false;
    }
  }
  return true;
}

inline bool scatters(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (is_scatter(graph[id]) || std::ranges::any_of(graph.subgraphs(graph[id]), scatters))
      return true;
  return false;
}

/// Whether each trip of a plan would copy a large carried value, only to change a part of it.
inline bool plan_would_copy_state(const Graph& body, Span<Array> carried) {
  constexpr Index large_bytes = 16384; // copied in the time of a few interpreted nodes
  for (Index i = 0; i < carried.size(); ++i) {
    const Node& next = output_of(body, 1 + i);
    const Node& source = next.is(ops::result) ? body[next.operands[0]] : next;
    if (carried[i].bytes() >= large_bytes &&
        (is_scatter(source) || is_loop_or_branch(*source.op)) && !is_scattered_in_place(body, i) &&
        scatters(body))
      return true;
  }
  return false;
}

} // namespace tenon::inline TENON_ABI::detail::interpreter
