// Which dense convolutions join the sparse layers around them in the NCHW layout.
#pragma once

#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/plan/sparse/nchw_layout.hpp>
#include <tenon/plan/sparse/products.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The height (0) or the width (1) of a convolution over one or two axes.
constexpr SlidingAxis nchw_axis(const Graph& graph, const Node& conv, IntSpan weight, Index which) {
  const auto window = conv.attributes.as<Window>();
  const Index axis = which + window.axes() - 2;
  if (axis < 0) return {};
  return {graph[conv.operands[0]].shape[2 + axis],
          conv.shape[2 + axis],
          weight.size() == 2 ? 1 : weight[2 + axis],
          window.strides[axis],
          window.dilations[axis],
          window.pad_before(axis)};
}

constexpr bool is_small_rank_conv(const Graph& graph, const Node& node) {
  return node.is(ops::conv) && node.dtype == DType::f32 && node.rank() <= 4 && node.size() != 0 &&
         graph[node.operands[0]].size() != 0;
}

constexpr NchwDepthwise describe_depthwise(const Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const IntSpan weight = planner.graph[node.operands[1]].shape;
  return {nchw_axis(planner.graph, node, weight, 0), nchw_axis(planner.graph, node, weight, 1),
          planner.fusion.chain(id).epilogue, product(weight.from(1))};
}

constexpr bool has_nchw_depthwise_kernel(const Graph& graph, const Node& node) {
  if (!is_small_rank_conv(graph, node)) return false;
  const Index groups = node.attributes.as<ops::Conv>().groups;
  const IntSpan weight = graph[node.operands[1]].shape;
  return groups > 1 && groups == node.shape[1] && groups == graph[node.operands[0]].shape[1] &&
         has_nchw_kernel(nchw_axis(graph, node, weight, 0), nchw_axis(graph, node, weight, 1));
}

/// Whether the node is a depthwise convolution of `x` that the NCHW kernel can compute.
constexpr bool is_nchw_depthwise(const Planner& planner, NodeId id, NodeId x) {
  const Node& node = planner.graph[id];
  return has_nchw_depthwise_kernel(planner.graph, node) && node.operands[0] == x &&
         !planner.fusion.chain(id).epilogue.residual && !planner.choices.of(id).channels_last;
}

/// Whether the value goes on to a sparse convolution, by way of steps that keep its layout.
constexpr bool wants_nchw(const Planner& planner, NodeId id) {
  constexpr int farthest = 12; // keeps planning linear in the size of the graph
  for (int distance = 0; distance < farthest; ++distance) {
    const NodeId user = planner.usage.last_user[id];
    if (user == no_node) return false;
    const Node& node = planner.graph[user];
    if (node.is(sparse_conv)) return true;
    if (node.op->function == Function::none && !is_nchw_depthwise(planner, user, id)) return false;
    id = user;
  }
  return false;
}

/// A first layer has so few inputs that the sparse kernel, given every weight, is about as fast as
/// the dense one, and that saves transposing its result.
constexpr bool is_nchw_stem(const Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  return is_small_rank_conv(planner.graph, node) && node.attributes.as<ops::Conv>().groups == 1 &&
         planner.graph[node.operands[0]].shape[1] <= most_stem_channels &&
         !planner.choices.of(id).channels_last &&
         wants_nchw(planner, planner.fusion.chain(id).last);
}

/// Whether an NCHW product's result is read by one depthwise convolution alone. Their step is then
/// that convolution's, and the result never leaves the cache.
constexpr bool is_passed_to_depthwise(const Planner& planner, NodeId product) {
  const NodeId result = planner.fusion.chain(product).last;
  const NodeId user = planner.usage.only_user(result);
  return user != no_node && is_nchw_depthwise(planner, user, result) &&
         planner.usage.is_constant[planner.fusion.chain(user).last] ==
             planner.usage.is_constant[result];
}

/// The product that passes its result to the depthwise convolution of `x`, or `no_node`.
constexpr NodeId passing_product(const Planner& planner, NodeId x) {
  if (!planner.fusion.is_in_chain(x)) return no_node;
  const NodeId first = planner.fusion.chain(x).first;
  const bool is_nchw = planner.graph[first].is(sparse_conv) || is_nchw_stem(planner, first);
  return is_nchw && is_passed_to_depthwise(planner, first) ? first : no_node;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
