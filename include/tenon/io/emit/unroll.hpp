// Writes out the loops and branches whose course does not depend on the data.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/control.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

/// Beyond this many nodes the C++ compiler would take minutes.
inline constexpr Index max_unrolled_nodes = 10'000;

/// The results of a loop; empty if it is not known beforehand how often it runs, or too often.
inline Vec<Var> unrolled_loop(const Graph& body, Index carried, Span<Var> operands) {
  if (!operands[0]->has_integers()) return {};
  Graph& graph = operands[0].graph();
  const Index trips = operands[0]->traced[0];
  Vec<Var> inputs = operands.from(1);
  auto scanned = Vec<Vec<Var>>::filled(body.outputs().size() - 1 - carried, {});
  Var goes_on = operands[1];
  for (Index trip = 0; trip < trips; ++trip) {
    if (!goes_on->has_integers() || trip * body.size() > max_unrolled_nodes) return {};
    if (goes_on->traced[0] == 0) break;
    inputs[0] = graph.scalar(DType::i64, trip);
    const Vec<Var> outputs = inline_graph(graph, body, inputs);
    goes_on = outputs[0];
    for (Index i = 1; i <= carried; ++i) inputs[i] = outputs[i];
    for (Index i = 0; i < scanned.size(); ++i)
      scanned[i].push_back(unsqueeze(outputs[1 + carried + i], {0}));
  }
  Vec<Var> results = inputs.span().from(1).first(carried);
  for (const Vec<Var>& items : scanned) {
    if (items.empty()) return {};
    results.push_back(concat(items, 0));
  }
  return results;
}

inline Vec<Var> unrolled(const Graph& source, const Node& node, Span<Var> operands) {
  const Span<Graph> bodies = source.subgraphs(node);
  if (node.is(ops::loop))
    return unrolled_loop(bodies[0], node.attributes.as<ops::Loop>().carried, operands);
  if (!node.is(ops::if_else) || !operands[0]->has_integers()) return {};
  return inline_graph(operands[0].graph(), bodies[operands[0]->traced[0] != 0 ? 0 : 1],
                      operands.from(1));
}

/// Each round opens one level of nesting.
inline Graph without_counted_loops(Graph graph) {
  for (bool has_changed = true; has_changed && graph.size() <= max_unrolled_nodes;) {
    has_changed = false;
    graph = without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
      const bool has_room = copier.target.size() <= 2 * max_unrolled_nodes;
      const Vec<Var> results =
          has_room ? unrolled(graph, graph[id], copier.operands(id)) : Vec<Var>();
      if (results.empty()) copier.copy(id);
      else copier.bind_results(id, results);
      has_changed = has_changed || !results.empty();
    }));
  }
  return graph;
}

} // namespace tenon::inline TENON_ABI::detail::emitting
