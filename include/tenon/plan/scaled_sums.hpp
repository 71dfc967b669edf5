// Which nodes an integer kernel's epilogue can compute from its int32 sums.
#pragma once

#include <tenon/ops/requantize.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Whether the node multiplies int32 sums by float32 scales, and does no more than an epilogue can.
constexpr bool scales_sums(const Graph& graph, const Node& node) {
  if (node.is(ops::requantize)) return true;
  return node.is(ops::dequantize) && node.dtype == DType::f32 &&
         graph[node.operands[0]].dtype == DType::i32 &&
         node.attributes.as<ops::Quantization>().block == 0 &&
         is_literal_zero(graph[node.operands[2]]);
}

inline constexpr Index any_axis = -1;

/// The axis along which the scales or the bias of such a node vary.
constexpr Index scaled_axis(const Graph& graph, const Node& node) {
  const bool varies = graph[node.operands[1]].size() > 1 || graph[node.operands[2]].size() > 1;
  return varies ? node.attributes.as<ops::Axis>().axis : any_axis;
}

} // namespace tenon::inline TENON_ABI::detail
