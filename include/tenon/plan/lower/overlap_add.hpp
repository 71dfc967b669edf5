// Folding columns into an image. A transposed convolution to a few channels is that too, after a
// matrix product that makes the columns: its phases would leave most lanes idle.
#pragma once

#include <tenon/kernels/sampling/spec.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/plan/lower/matmul.hpp>
#include <tenon/plan/lower/sliding_window.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct OverlapAddStep {
  using Spec = OverlapAddSpec;
  static constexpr std::string_view name = "overlap_add";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// `windows` is [batch, channels, the windows along each axis...], and `taps` [1, 1, the taps along
/// each axis...], which gives only their strides.
constexpr void emit_overlap_add(Planner& planner, NodeId id, const Placed& windows,
                                const Placed& taps) {
  const Node& node = planner.graph[id];
  const Placed y = planner.allocate(id, row_major(node.rank()));
  const OverlapAddSpec spec{.batch = node.shape[0],
                            .channels = node.shape[1],
                            .window = sliding_window(node.attributes.as<Window>(),
                                                     taps.shape.span().from(2),
                                                     {windows, taps, {}, {}, y}),
                            .batch_step = windows.strides[0],
                            .channel_step = windows.strides[1],
                            .type = node.dtype};
  planner.emit<OverlapAddStep>(spec, {windows}, {y}, {.flops = windows.size() * taps.size()});
}

/// A dense layout in the storage of `columns`.
constexpr Placed seen_as(const Placed& columns, IntSpan shape) {
  return {{columns.offset, shape, dense_strides(shape)}, columns.storage, columns.dtype};
}

constexpr void lower_col2im(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const auto fold = node.attributes.as<ops::Col2Im>();
  const Placed columns = planner.dense(node.operands[0]);
  Ints shape = node.shape;
  for (Index axis = 0; axis < fold.axes(); ++axis)
    shape[2 + axis] = fold.count(axis, node.shape[2 + axis]);
  Placed windows = seen_as(columns, shape);
  Placed taps = seen_as(columns, concatenated({1, 1}, fold.window));
  for (Index axis = 0; axis < 2; ++axis) windows.strides[axis] *= taps.size();
  for (Index& stride : taps.strides) stride *= columns.shape[2];
  emit_overlap_add(planner, id, windows, taps);
}

inline constexpr Lowering col2im_lowering{[](const Graph&, const Node& node) {
                                            return node.is(ops::onnx_col2im) &&
                                                   has_kernel_window(node);
                                          },
                                          lower_col2im};

constexpr bool is_thin_transposed_conv(const Graph& graph, const Node& node) {
  if (!node.is(ops::conv_transpose) || !has_kernel_window(node)) return false;
  constexpr Index most_overlaps = 16; // which bounds the columns' memory by the result's
  const auto conv = node.attributes.as<ops::Conv>();
  const IntSpan weight = graph[node.operands[1]].shape;
  const Index taps = product(weight.from(2));
  Index phases = 1;
  for (const Index stride : conv.strides) phases = lesser(phases * stride, taps);
  return conv.groups == 1 && 2 * weight[1] <= lanes_of(node.dtype) && product(weight) > 0 &&
         phases > 1 && taps <= most_overlaps * phases;
}

constexpr void lower_thin_transposed_conv(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed x = planner.value(node.operands[0], channels_last(node.rank()));
  const Placed weights = planner.dense(node.operands[1]);
  const Index width = weights.size() / weights.shape[0];
  const Placed columns = planner.temporary(node.dtype, {x.size() / x.shape[1], width});
  emit_dense_product(planner, x, seen_as(weights, {weights.shape[0], width}), columns);
  const Placed taps = seen_as(columns, concatenated({1, 1}, weights.shape.span().from(2)));
  Placed windows = columns;
  windows.shape = x.shape;
  windows.shape[1] = node.shape[1];
  windows.strides = strides_in_order(windows.shape, channels_last(node.rank()));
  for (Index& stride : windows.strides) stride *= taps.size();
  emit_overlap_add(planner, id, windows, taps);
}

inline constexpr Lowering thin_transposed_conv_lowering{is_thin_transposed_conv,
                                                        lower_thin_transposed_conv};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
