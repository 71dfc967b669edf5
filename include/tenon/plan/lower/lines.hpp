// Softmax, normalisation and argmax, whose kernels need contiguous lines.
#pragma once

#include <tenon/kernels/rowwise/spec.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/ops/softmax.hpp>
#include <tenon/plan/lower/map.hpp>
#include <tenon/plan/lower/nchw_norm.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct SoftmaxStep {
  using Spec = SoftmaxSpec;
  static constexpr std::string_view name = "softmax";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct NormStep {
  using Spec = NormSpec;
  static constexpr std::string_view name = "norm";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct ArgmaxStep {
  using Spec = ArgmaxSpec;
  static constexpr std::string_view name = "argmax";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// The axes `first` .. `end - 1`, which together form the lines.
struct LineAxes {
  Index first;
  Index end;

  constexpr IntSpan within(IntSpan list) const { return list.first(end).from(first); }
  constexpr Ints without(IntSpan list) const {
    return concatenated(list.first(first), list.from(end));
  }

  /// The order of `model`, but with the lines innermost.
  constexpr Ints order(const Placed& model) const {
    Ints outer;
    for (const Index axis : order_like(model, model.shape))
      if (axis < first || axis >= end) outer.push_back(axis);
    return concatenated(outer, iota(first, end));
  }

  constexpr bool are_contiguous(const Placed& value) const {
    return same_strides(within(value.shape), within(value.strides),
                        dense_strides(within(value.shape)));
  }

  /// `value` broadcast to `shape`; copied, as little as may be, unless its lines are contiguous.
  constexpr Placed contiguous(Planner& planner, const Placed& value, IntSpan shape) const {
    Placed part = value.broadcast_to(shape);
    if (are_contiguous(part)) return part;
    for (Index axis = 0; axis < part.rank(); ++axis)
      if (part.strides[axis] == 0 && (axis < first || axis >= end)) part.shape[axis] = 1;
    return planner.copy_of(part, order(part)).broadcast_to(shape);
  }

  template <int Operands>
  constexpr Lines<Operands> lines(IntSpan shape, Span<Placed> operands) const {
    Vec<Ints> outer;
    Vec<IntSpan> strides;
    for (const Placed& operand : operands) outer.push_back(without(operand.strides));
    for (const Ints& list : outer) strides.push_back(list);
    return lines_of<Operands>(product(within(shape)), without(shape), strides);
  }

  /// Room for a result whose lines are contiguous.
  constexpr Placed allocate(Planner& planner, NodeId id, const Placed& model) const {
    return planner.allocate(id, order(model), end - first == 1 ? Fit::pitched : Fit::dense);
  }
};

/// Short lines that lie across the memory are better left to the map kernel, whose vectors run
/// along the other axes.
constexpr bool accepts_softmax(const Graph& /*graph*/, const Node& node) {
  if (!node.is(ops::softmax) && !node.is(ops::log_softmax)) return false;
  constexpr Index least_copied_line = 16; // fills the widest vector
  const Index axis = node.attributes.as<ops::Axis>().axis;
  return node.dtype == DType::f32 && node.rank() <= max_line_axes + 1 &&
         (node.shape[axis] >= least_copied_line || product(node.shape.from(axis + 1)) == 1);
}

constexpr void lower_softmax(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const LineAxes axes{node.attributes.as<ops::Axis>().axis,
                      node.attributes.as<ops::Axis>().axis + 1};
  const Placed x = axes.contiguous(planner, planner.value(node.operands[0]), node.shape);
  const Placed y = axes.allocate(planner, id, x);
  planner.emit<SoftmaxStep>({axes.lines<2>(node.shape, {y, x}), node.is(ops::log_softmax)}, {x},
                            {y}, in_place_details(x, y, softmax_flops));
}

constexpr bool accepts_norm(const Graph& /*graph*/, const Node& node) {
  return (node.is(ops::layer_norm) || node.is(ops::rms_norm)) && node.dtype == DType::f32 &&
         node.attributes.as<ops::Axis>().axis <= max_line_axes;
}

constexpr void lower_norm(Planner& planner, NodeId id) {
  if (lower_if_nchw_norm(planner, id)) return;
  const Node& node = planner.graph[id];
  const LineAxes axes{node.attributes.as<ops::Axis>().axis, node.rank()};
  Vec<Placed> reads;
  for (const NodeId operand : node.operands)
    reads.push_back(axes.contiguous(planner, planner.value(operand), node.shape));
  const Placed y = axes.allocate(planner, id, reads[0]);
  const NormSpec spec{axes.lines<4>(node.shape, {y, reads[0], reads[1], reads.back()}),
                      node.attributes.as<ops::Norm>().epsilon, node.is(ops::layer_norm)};
  reads.resize(3);
  planner.emit<NormStep>(spec, reads, {y}, in_place_details(reads[0], y, norm_flops));
}

constexpr bool accepts_argmax(const Graph& graph, const Node& node) {
  constexpr Index too_long = Index{1} << 30; // the kernel numbers a line of floats in 32-bit lanes
  return (node.is(ops::argmax) || node.is(ops::argmin)) && node.rank() <= max_line_axes + 1 &&
         graph[node.operands[0]].shape[node.attributes.as<ops::Axis>().axis] < too_long;
}

/// `x` as one of the types that the argmax kernel takes, none of which loses anything.
constexpr Placed comparable(Planner& planner, const Placed& x, IntSpan order) {
  if (x.dtype == DType::f32 || size_of(x.dtype) == 8) return x;
  const DType type = size_of(x.dtype) == 4 ? DType::f64 : DType::f32;
  Placed wide = planner.temporary(type, x.shape);
  wide.strides = strides_in_order(x.shape, order);
  MapProgram program;
  program.finish(program.cast(program.input(x.dtype), type));
  planner.emit<MapStep>(map_spec(program, x.shape, {x.strides}, wide.strides), {x}, {wide});
  return wide;
}

constexpr void lower_argmax(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const LineAxes axes{node.attributes.as<ops::Axis>().axis,
                      node.attributes.as<ops::Axis>().axis + 1};
  const Placed given = planner.value(node.operands[0]);
  const Ints order = axes.order(given);
  const Placed x = axes.contiguous(planner, comparable(planner, given, order), given.shape);
  const Placed y = planner.allocate(id, order, Fit::any);
  planner.emit<ArgmaxStep>({axes.lines<2>(x.shape, {y, x}), x.dtype, node.is(ops::argmax),
                            node.attributes.as<ops::ArgReduce>().prefers_last},
                           {x}, {y}, {.flops = x.size()});
}

inline constexpr Lowering softmax_lowering{accepts_softmax, lower_softmax};
inline constexpr Lowering norm_lowering{accepts_norm, lower_norm};
inline constexpr Lowering argmax_lowering{accepts_argmax, lower_argmax};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
