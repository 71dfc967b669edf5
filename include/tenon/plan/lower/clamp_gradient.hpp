// A backward pass masks a gradient by its activation, and sums the result for the bias. The map
// kernel has one result, and would pass over the gradient twice.
#pragma once

#include <tenon/kernels/rowwise/clamp_gradient_spec.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct ClampGradientStep {
  using Spec = ClampGradientSpec;
  static constexpr std::string_view name = "clamp_gradient";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// What a `where` is made of if it is the derivative of a clamp.
struct ClampMask {
  NodeId gradient = no_node;
  NodeId activation = no_node;
  Epilogue clamp{};
};

/// Finds `where(y <= 0, 0, dy)` and `where((y > a) & (y < b), dy, 0)`.
constexpr ClampMask find_clamp_mask(const Graph& graph, const Node& where) {
  const auto number = [&](NodeId id) { return graph[id].element<double>(0); };
  const auto is_zero = [&](NodeId id) {
    return is_scalar_literal(graph[id]) && to_word(number(id)) == 0;
  };
  const Node& test = graph[where.operands[0]];
  if (test.is(ops::less_equal) && is_zero(test.operands[1]) && is_zero(where.operands[1]))
    return {where.operands[2], test.operands[0], {.activation = Function::relu}};
  if (!test.is(ops::bit_and) || !is_zero(where.operands[2])) return {};
  const Node& above = graph[test.operands[0]];
  const Node& below = graph[test.operands[1]];
  if (!above.is(ops::less) || !below.is(ops::less) || above.operands[1] != below.operands[0] ||
      !is_scalar_literal(graph[above.operands[0]]) || !is_scalar_literal(graph[below.operands[1]]))
    return {};
  return {where.operands[1],
          below.operands[0],
          {.activation = Function::clip,
           .low = number(above.operands[0]),
           .high = number(below.operands[1])}};
}

/// A sum of `id` over all its axes but `kept`.
constexpr NodeId find_sum_along(const Planner& planner, NodeId id, Index kept) {
  for (NodeId user = id + 1; user <= planner.usage.last_user[id]; ++user) {
    const Node& node = planner.graph[user];
    if (node.is(ops::reduce_sum) && node.operands[0] == id && planner.usage.uses[user] != 0 &&
        node.shape[kept] == node.size() && node.size() == planner.graph[id].shape[kept])
      return user;
  }
  return no_node;
}

constexpr bool lower_if_clamp_gradient(Planner& planner, NodeId id) {
  // Smaller tensors stay in L1, and gain more from being fused with their neighbours.
  constexpr Index least_size = 4096;
  const Node& node = planner.graph[id];
  if (!node.is(ops::where) || !is_float_or_double(node.dtype) || node.size() < least_size)
    return false;
  const ClampMask mask = find_clamp_mask(planner.graph, node);
  for (const NodeId operand : {mask.gradient, mask.activation})
    if (operand == no_node || planner.fusion.root(operand) != operand ||
        planner.graph[operand].dtype != node.dtype || planner.graph[operand].shape != node.shape)
      return false;

  const Placed gradient = planner.value(mask.gradient);
  const Placed activation = planner.value(mask.activation);
  const Ints order = axis_order(gradient.shape, gradient.strides);
  const Index columns = node.shape[order.back()];
  if (columns < lanes_of(node.dtype) || !fits(gradient, order, Fit::dense) ||
      !fits(activation, order, Fit::dense))
    return false;
  const NodeId sum = find_sum_along(planner, id, order.back());
  if (sum == no_node) return false;

  const Placed masked = planner.allocate(id, order);
  const Placed sums = planner.allocate(sum, order);
  if (!fits(masked, order, Fit::dense) || !fits(sums, order, Fit::dense)) return false;
  planner.fusion.absorb(sum, id);
  const ClampGradientSpec spec{node.dtype, node.size() / columns, columns, mask.clamp};
  planner.emit<ClampGradientStep>(
      spec, {gradient, activation},
      {masked, sums, planner.temporary(node.dtype, {spec.parts(), columns})},
      {.flops = 2 * node.size(),
       .overwrites = planner.usage.last_user[mask.gradient] <= id ? 0 : -1});
  return true;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
