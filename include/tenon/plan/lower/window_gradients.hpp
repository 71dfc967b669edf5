// The gradients of a convolution's weights and of max pooling.
#pragma once

#include <tenon/kernels/conv/gradient_spec.hpp>
#include <tenon/ops/window_gradients.hpp>
#include <tenon/plan/lower/conv.hpp>
#include <tenon/plan/lower/pool.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct FilterGradientStep {
  using Spec = FilterGradientSpec;
  static constexpr std::string_view name = "filter_gradient";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct MaxPoolGradientStep {
  using Spec = PoolSpec;
  static constexpr std::string_view name = "max_pool_gradient";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// Whether each output pixel depends on the input pixel at its place, and no other.
constexpr bool is_pointwise(const Window& window, IntSpan sizes) {
  return product(sizes) == 1 && product(window.strides) == 1 && !window.is_padded();
}

/// The kernel's vectors run along the second operand's channels. In a pointwise layer that can be
/// the input, which gives the weights' order with nothing to turn round. Over many pixels it
/// matters more that the second operand, which is packed, be the narrower.
constexpr bool exchanges_operands(const Graph& graph, const Node& node) {
  constexpr Index many_pixels = 128; // an estimate; see bench/gradients.py
  const Node& input = graph[node.operands[0]];
  const bool is_long_and_wide =
      input.size() >= many_pixels * input.shape[1] && node.shape[1] > node.shape[0];
  return node.attributes.as<ops::Conv>().groups == 1 && !is_long_and_wide &&
         is_pointwise(node.attributes.as<Window>(),
                      node.attributes.as<ops::ConvWeightGradient>().window);
}

constexpr void lower_filter_gradient(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index groups = node.attributes.as<ops::Conv>().groups;
  const bool exchanges = exchanges_operands(planner.graph, node);
  ProductValues values;
  values.a = conv_input(planner, node.operands[exchanges ? 1 : 0], groups);
  values.out =
      contiguous_along(planner, node.operands[exchanges ? 0 : 1], 1, channels_last(node.rank()));
  values.b = planner.allocate(id, row_major(node.rank()));
  ConvSpec conv = describe_conv(node, values, groups, exchanges);
  conv.allows_winograd = planner.options.kernels.winograd;
  const FilterGradientSpec spec = tuned(FilterGradientSpec{conv, exchanges}, node.dtype);
  planner.emit<FilterGradientStep>(spec, {values.a, values.out}, {values.b},
                                   {2 * values.out.size() * spec.conv.depth(), spec.scratch_bytes});
}

constexpr void lower_max_pool_gradient(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = channels_last(node.rank());
  ProductValues values;
  values.a = planner.value(node.operands[0], order);
  values.out = contiguous_along(planner, node.operands[1], 1, order);
  const Placed result = planner.allocate(id, order);
  const PoolSpec spec = describe_pool(node, values);
  planner.emit<MaxPoolGradientStep>(spec, {values.a, values.out}, {result},
                                    {.flops = values.out.size() * spec.window.taps()});
}

constexpr bool is_window_gradient(const Graph& /*graph*/, const Node& node) {
  return (node.is(ops::conv_weight_gradient) || node.is(ops::max_pool_gradient)) &&
         has_kernel_window(node);
}

constexpr void lower_window_gradient(Planner& planner, NodeId id) {
  if (planner.graph[id].is(ops::max_pool_gradient)) lower_max_pool_gradient(planner, id);
  else lower_filter_gradient(planner, id);
}

inline constexpr Lowering window_gradient_lowering{is_window_gradient, lower_window_gradient};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
