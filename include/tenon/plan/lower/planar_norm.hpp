// A normalisation between sparse layers leaves their planes as they are.
#pragma once

#include <tenon/kernels/sparse/planar_norm.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/plan/sparse/planes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PlanarNormStep {
  using Spec = PlanarNormSpec;
  static constexpr std::string_view name = "planar_norm";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    normalise_planes(holder, arguments.at<const float>(0), arguments.at<const float>(1),
                     arguments.at<const float>(2), arguments.at<float>(3), arguments.workers);
    return Status::ok;
  }
};

constexpr bool lower_if_planar_norm(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed x = planner.value(node.operands[0]);
  if (node.attributes.as<ops::Axis>().axis != node.rank() - 1 || x.strides.back() == 1)
    return false;
  const Planes planes = Planes::of_rows(node.shape);
  if (planes.pixels() <= most_single_pixels || !planes.fit(x)) return false;
  for (const NodeId operand : node.operands.from(1)) {
    const Node& factors = planner.graph[operand];
    if (factors.rank() == 0 || factors.size() != planes.channels ||
        factors.shape.back() != planes.channels)
      return false;
  }
  Vec<Placed> reads{x};
  for (const NodeId operand : node.operands.from(1)) reads.push_back(planner.dense(operand));
  reads.resize(3);
  const Placed y = planes.allocate(planner, id);
  planner.emit<PlanarNormStep>(
      {planes.pixels(), planes.channels, planes.steps(x).channel, planes.steps(y).channel,
       node.attributes.as<ops::Norm>().epsilon, node.is(ops::layer_norm)},
      reads, {y},
      {.flops = 7 * y.size(), .overwrites = same_strides(y.shape, x.strides, y.strides) ? 0 : -1});
  return true;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
