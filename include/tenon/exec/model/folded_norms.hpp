// A declared model folds its batch norms before it has their statistics, so it checks them at load.
//
// Folding only moves roundings about, unless a number leaves the range of its type. No other plan
// is there to fall back on, so such weights are refused.
#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The weights of one batch norm, by their positions among a graph's parameters.
struct FoldedNorm {
  Index weight = no_node; ///< of its product; `no_node` if that is not a weight as it is stored
  Index scale = no_node;
  Index mean = no_node;
  Index variance = no_node;
  double epsilon = 0;
};

/// The position of the parameter that `id` is a view or a conversion of; `no_node` if there is
/// none.
constexpr Index stored_position(const Graph& graph, NodeId id) {
  while (is_view(graph[id]) || graph[id].is_sparse() || graph[id].is(ops::cast))
    id = graph[id].operands[0];
  return graph[id].is(ops::param) ? graph[id].payload : no_node;
}

/// The scale and the variance of a `batch_norm_factor`; none if `node` is something else.
constexpr FoldedNorm as_norm_factor(const Graph& graph, const Node& node) {
  if (!node.is(ops::div) || !graph[node.operands[1]].is(ops::sqrt)) return {};
  FoldedNorm norm{.scale = stored_position(graph, node.operands[0])};
  NodeId variance = graph[node.operands[1]].operands[0];
  if (const Node& sum = graph[variance]; sum.is(ops::add)) {
    const Node& epsilon = graph[sum.operands[1]];
    if (!epsilon.is(ops::literal) || epsilon.size() != 1) return {};
    norm.epsilon = epsilon.element<double>(0);
    variance = sum.operands[0];
  }
  norm.variance = stored_position(graph, variance);
  return norm;
}

/// The batch norms that are folded in `graph`. They are told by their form, a factor that scales
/// the mean apart from the data, since a pass of the user's or a derivative may have folded them.
constexpr Vec<FoldedNorm> folded_norms(const Graph& graph) {
  Vec<NodeId> factors;
  Vec<FoldedNorm> norms;
  for (NodeId id = 0; id < graph.size() && !graph.params().empty(); ++id) {
    if (!graph[id].is(ops::mul)) continue;
    NodeId factor = graph[id].operands[1];
    while (graph[factor].is(ops::reshape)) factor = graph[factor].operands[0];
    const FoldedNorm found = as_norm_factor(graph, graph[factor]);
    const Index scaled = stored_position(graph, graph[id].operands[0]);
    if (found.scale == no_node || found.variance == no_node || scaled == no_node) continue;
    Index known = factors.size() - 1;
    while (known >= 0 && factors[known] != factor) --known;
    if (known < 0) {
      known = factors.size();
      factors.push_back(factor);
      norms.push_back(found);
    }
    (graph[id].rank() == 1 ? norms[known].mean : norms[known].weight) = scaled;
  }
  Vec<FoldedNorm> folded;
  for (const FoldedNorm& norm : norms)
    if (norm.mean != no_node) folded.push_back(norm);
  return folded;
}

} // namespace tenon::inline TENON_ABI::detail
