// Sparse weights, as Tenon saves them.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/block_sparse.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Results import_block_sparse(Site& site) {
  const Var values = site.input(0);
  const Var columns = site.input(1);
  const Var row_starts = site.input(2);
  return with_context(
      [&] { return join("weight '", site.node.inputs[0], "'"); },
      [&] { return block_sparse(values, columns, row_starts, site.integers("shape")); });
}

/// Holds nothing unless the file fixes the node's value.
inline Array stored_array(const Graph& graph, const Node& node) {
  if (node.is(ops::literal)) return literal_value(node);
  return node.is(ops::param) ? graph.value_of(node) : Array();
}

/// A kernel would refuse a bad pattern too, but only once the model runs.
inline void check_sparse_weights(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!node.is(ops::block_sparse)) continue;
    const Node& source = graph[node.operands[0]];
    const Array values = stored_array(graph, source);
    const Array columns = stored_array(graph, graph[node.operands[1]]);
    const Array row_starts = stored_array(graph, graph[node.operands[2]]);
    if (!values.has_value() || !columns.has_value() || !row_starts.has_value()) continue;
    with_context([&] { return join("weight '", source.name, "'"); },
                 [&] {
                   const BlockPattern pattern = blaming_model(
                       [&] { return checked_pattern({node.shape, values, columns, row_starts}); });
                   for (Index i = pattern.count() * pattern.grid.block.size(); i < values.size();
                        ++i)
                     if (values.get<double>(i) != 0)
                       fail("the row starts end at ", pattern.count(), ", before the blocks do");
                 });
  }
}

inline constexpr Entry sparse_entries[] = {{"tenon.BlockSparse", 1, "shape", import_block_sparse}};

} // namespace tenon::inline TENON_ABI::detail::importer
