// Which convolutions have a weight that is worth reading by blocks.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/conv.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Whether each filter sees one channel, and so has no other inputs to skip.
constexpr bool has_depthwise_weight(const Graph& graph, const Node& conv) {
  return conv.attributes.as<ops::Conv>().groups > 1 && graph[conv.operands[1]].shape[1] == 1;
}

/// Whether the weight is a matrix of channels for each tap, along one or two axes.
constexpr bool is_matrix_like(const Graph& graph, const Node& conv) {
  return conv.rank() <= 4 && !has_depthwise_weight(graph, conv);
}

} // namespace tenon::inline TENON_ABI::detail
