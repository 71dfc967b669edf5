// Every operator on quantised tensors.
#pragma once

#include <tenon/ops/dequantize_matmul.hpp>
#include <tenon/ops/dynamic_quantize.hpp>
#include <tenon/ops/quantized_add.hpp>
#include <tenon/ops/quantized_pool.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Whether the graph or one of its subgraphs has one of them. No other composite gives integers.
constexpr bool has_quantized_nodes(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op->kind == Op::Kind::composite &&
        (node.is(ops::dequantize) || is_integer(node.dtype)))
      return true;
    for (const Graph& subgraph : graph.subgraphs(node))
      if (has_quantized_nodes(subgraph)) return true;
  }
  return false;
}

} // namespace tenon::inline TENON_ABI::detail
