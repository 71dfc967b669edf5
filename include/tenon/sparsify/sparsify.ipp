#pragma once

#include <tenon/sparsify/sparsify.hpp>

namespace tenon::inline TENON_ABI::detail {

inline bool awaits_all_values(const Graph& graph) {
  for (const NodeId id : graph.params())
    if (graph.value_of(graph[id]).has_value()) return false;
  return !graph.params().empty();
}

/// What became of the layers of a graph without values. Their zeros and gains are not known.
inline SparsityReport report_on_declared(const Graph& graph) {
  SparsityReport report;
  const Graph opened = with_bodies_opened(graph);
  for (const WeightedLayer& layer : find_layers(opened, graph.size())) {
    SparsityReport::Layer& line = report.layers.emplace_back();
    line.weight = name_of_layer(opened, layer).view();
    line.shape = opened[layer.operand()].shape;
    if (layer.is_transposed && line.shape.size() == 2) line.shape = permuted(line.shape, {1, 0});
    const BlockShape block = opened[layer.source()].block;
    if (!opened[layer.source()].is_sparse()) line.reason = "it was not chosen";
    else if (is_stored_as_read(opened, layer)) line.block = block;
    else line.block = BlockShape{block.columns, block.rows};
  }
  return report;
}

TENON_DECL Graph sparsify_at_run_time(const Graph& graph, const SparsifyOptions& options) {
  if (!awaits_all_values(graph))
    return at_best_level([&](auto level) { return sparsify_at(level, graph, options); });
  Graph result = sparsify_declared(graph, options);
  if (options.report != nullptr) *options.report = report_on_declared(result);
  return result;
}

} // namespace tenon::inline TENON_ABI::detail
