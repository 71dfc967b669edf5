// A normalisation between sparse layers leaves their NCHW layout as it is.
#pragma once

#include <tenon/kernels/rowwise/spec.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/plan/sparse/nchw_layout.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct NchwNormStep {
  using Spec = NchwNormSpec;
  static constexpr std::string_view name = "nchw_norm";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr bool lower_if_nchw_norm(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed x = planner.value(node.operands[0]);
  if (node.attributes.as<ops::Axis>().axis != node.rank() - 1 || x.strides.back() == 1)
    return false;
  const NchwLayout layout = NchwLayout::of_rows(node.shape);
  if (layout.pixels() <= most_single_pixels || !layout.fit(x)) return false;
  for (const NodeId operand : node.operands.from(1)) {
    const Node& factors = planner.graph[operand];
    if (factors.rank() == 0 || factors.size() != layout.channels ||
        factors.shape.back() != layout.channels)
      return false;
  }
  Vec<Placed> reads{x};
  for (const NodeId operand : node.operands.from(1)) reads.push_back(planner.dense(operand));
  reads.resize(3);
  const Placed y = layout.allocate(planner, id);
  planner.emit<NchwNormStep>({layout.pixels(), layout.channels, layout.steps(x).channel,
                              layout.steps(y).channel, node.attributes.as<ops::Norm>().epsilon,
                              node.is(ops::layer_norm)},
                             reads, {y}, in_place_details(x, y, norm_flops));
  return true;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
