// A product and its bias are two nodes here, but one in ONNX and to a reader.
#pragma once

#include <optional>

#include <tenon/ops/conv.hpp>
#include <tenon/ops/matmul.hpp>

namespace tenon::inline TENON_ABI::detail {

struct Affine {
  NodeId product = no_node;
  Ints operands; ///< the input, the weight, and a bias with one axis
  bool transposes_weight = false;
};

inline std::optional<Affine> match_conv(const Graph& graph, NodeId id, const Node& bias) {
  const Node& product = graph[id];
  Ints along_channels = Ints::filled(product.rank() - 1, 1);
  along_channels[0] = product.shape[1];
  if (product.rank() > 5 || !bias.is(ops::reshape) || !must_equal(bias.shape, along_channels) ||
      !must_equal(graph[bias.operands[0]].shape, {product.shape[1]}))
    return std::nullopt;
  return Affine{id, {product.operands[0], product.operands[1], bias.operands[0]}};
}

inline std::optional<Affine> match_gemm(const Graph& graph, NodeId id, NodeId bias) {
  const Node& product = graph[id];
  if (product.rank() != 2 || !must_equal(graph[bias].shape, {product.shape[1]}))
    return std::nullopt;
  const Node& weight = graph[product.operands[1]];
  const bool transposes =
      weight.is(ops::transpose) && weight.attributes.as<ops::Transpose>().order == IntSpan{1, 0};
  return Affine{id,
                {product.operands[0], transposes ? weight.operands[0] : product.operands[1], bias},
                transposes};
}

inline std::optional<Affine> match_affine(const Graph& graph, IntSpan uses, const Node& sum) {
  if (!sum.is(ops::add) || sum.dtype != DType::f32) return std::nullopt;
  std::optional<Affine> found;
  for (Index side = 0; side < 2 && !found; ++side) {
    const NodeId product = sum.operands[side];
    const NodeId bias = sum.operands[1 - side];
    if (uses[product] != 1) continue;
    if (graph[product].is(ops::conv)) found = match_conv(graph, product, graph[bias]);
    if (graph[product].is(ops::matmul)) found = match_gemm(graph, product, bias);
  }
  return found;
}

/// The nodes that the outputs need, but for those that are part of an `Affine`.
inline Vec<bool> nodes_to_write(const Graph& graph, IntSpan uses) {
  Vec<bool> is_written = Vec<bool>::filled(graph.size(), false);
  for (const Graph::Output& output : graph.outputs()) is_written[output.id] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!is_written[id]) continue;
    const std::optional<Affine> affine = match_affine(graph, uses, graph[id]);
    for (const NodeId operand : affine ? affine->operands.span() : graph[id].operands)
      is_written[operand] = true;
  }
  return is_written;
}

} // namespace tenon::inline TENON_ABI::detail
