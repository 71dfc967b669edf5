// Resampling along an axis keeps its operand's layout; reading between pixels is channels-last.
#pragma once

#include <tenon/kernels/sampling/spec.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/ops/weighted_gather.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct WeightedGatherStep {
  using Spec = WeightedGatherSpec;
  static constexpr std::string_view name = "weighted_gather";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct RoiAlignStep {
  using Spec = RoiAlignSpec;
  static constexpr std::string_view name = "roi_align";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct GridSampleStep {
  using Spec = GridSampleSpec;
  static constexpr std::string_view name = "grid_sample";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// The order of `x`, with the axes of one element first. But a result that would be copied into an
/// output has the output's order if `x` is the smaller to rearrange.
constexpr Ints resampling_order(Planner& planner, NodeId id, const Placed& x, Index axis) {
  const Node& node = planner.graph[id];
  const bool writes_output = planner.usage.output[id] >= 0 && node.size() > x.size();
  Ints order = row_major(x.rank());
  if (!writes_output) order = order_like(x, x.shape);
  Ints arranged;
  for (const Index each : order)
    arranged.insert(each != axis && x.shape[each] == 1 ? 0 : arranged.size(), each);
  return arranged;
}

constexpr void lower_weighted_gather(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index axis = node.attributes.as<ops::Axis>().axis;
  const Ints order = resampling_order(planner, id, planner.value(node.operands[0]), axis);
  const Placed x = planner.value(node.operands[0], order, Fit::pitched);
  const Placed indices = planner.dense(node.operands[1]);
  const Placed weights = planner.dense(node.operands[2]);
  const Placed y = planner.allocate(id, order, Fit::pitched);
  Index position = 0;
  while (order[position] != axis) ++position;
  const Ints shape = permuted(x.shape, order);
  WeightedGatherSpec spec{.outer = product(shape.span().first(position)),
                          .extent = x.shape[axis],
                          .results = y.shape[axis],
                          .taps = indices.shape[0],
                          .type = node.dtype};
  if (order.back() == axis) {
    spec.x = {pitch_of(x, order), 1};
    spec.y = {pitch_of(y, order), 1};
  } else {
    spec.inner = shape.back();
    spec.middle = product(shape.span().from(position + 1)) / spec.inner;
    const auto steps = [&](const Placed& value) {
      const Index pitch = pitch_of(value, order);
      return AxisSteps{value.shape[axis] * spec.middle * pitch, spec.middle * pitch, pitch};
    };
    spec.x = steps(x);
    spec.y = steps(y);
    if (spec.x.middle == spec.inner && spec.y.middle == spec.inner) {
      spec.inner *= spec.middle;
      spec.middle = 1;
    }
  }
  planner.emit<WeightedGatherStep>(spec, {x, indices, weights}, {y},
                                   {2 * y.size() * spec.taps, spec.scratch_bytes()});
}

inline constexpr Lowering weighted_gather_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::weighted_gather); },
    lower_weighted_gather};

constexpr void lower_bilinear(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed x = planner.value(node.operands[0], channels_last(4), Fit::pitched);
  const Placed places = planner.dense(node.operands[1]);
  const Placed y = planner.allocate(id, channels_last(4));
  const SampledImages images{x.shape[0],   x.shape[1],   x.shape[2],  x.shape[3],
                             x.strides[0], x.strides[2], x.strides[3]};
  if (node.is(ops::onnx_grid_sample)) {
    const auto sample = node.attributes.as<ops::GridSample>();
    return planner.emit<GridSampleStep>(
        {images, y.shape[2] * y.shape[3], sample.aligns_corners, sample.repeats_border, node.dtype},
        {x, places}, {y});
  }
  const auto align = node.attributes.as<ops::RoiAlign>();
  const RoiAlignSpec spec{images,      y.shape[0],       align.height,   align.width, align.points,
                          align.scale, align.is_centred, align.averages, node.dtype};
  planner.emit<RoiAlignStep>(spec, {x, places, planner.dense(node.operands[2])}, {y},
                             {.scratch_bytes = spec.scratch_bytes()});
}

inline constexpr Lowering bilinear_lowering{[](const Graph&, const Node& node) {
                                              return node.is(ops::onnx_roi_align) ||
                                                     node.is(ops::onnx_grid_sample);
                                            },
                                            lower_bilinear};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
