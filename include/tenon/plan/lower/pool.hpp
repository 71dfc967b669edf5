// Pooling reads and writes channels-last.
#pragma once

#include <tenon/kernels/pool/spec.hpp>
#include <tenon/ops/pool.hpp>
#include <tenon/plan/lower/sliding_window.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PoolStep {
  using Spec = PoolSpec;
  static constexpr std::string_view name = "pool";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr PoolSpec describe_pool(const Node& node, const ProductValues& values) {
  const auto window = node.attributes.as<Window>();
  const bool is_mean = node.is(ops::average_pool);
  PoolSpec spec{.reduction = is_mean ? Reduction::mean : Reduction::max,
                .batch = node.shape[0],
                .channels = node.shape[1],
                .window = sliding_window(window, node.attributes.as<ops::Pool>().window, values),
                .in_batch_step = values.a.strides[0],
                .out_batch_step = values.out.strides[0],
                .counts_padding = is_mean && node.attributes.as<ops::AveragePool>().counts_padding,
                .type = node.dtype};
  for (Index i = 0; i < window.axes(); ++i)
    spec.pad_after[3 - window.axes() + i] = window.pad_after(i);
  return spec;
}

constexpr void lower_pool(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = channels_last(node.rank());
  ProductValues values;
  values.a = contiguous_along(planner, node.operands[0], 1, order);
  values.out = planner.allocate(id, order, Fit::pitched);
  const PoolSpec spec = describe_pool(node, values);
  planner.emit<PoolStep>(spec, {values.a}, {values.out},
                         {.flops = node.size() * spec.window.taps()});
}

constexpr bool is_kernel_pool(const Graph& /*graph*/, const Node& node) {
  return (node.is(ops::max_pool) || node.is(ops::average_pool)) && has_kernel_window(node);
}

inline constexpr Lowering pool_lowering{is_kernel_pool, lower_pool};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
