// Taking a regular part of a tensor.
#pragma once

#include <limits>

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

/// As the end of a slice: as far as the axis goes, in the direction of the step.
///
///     slice<1, 0, to_end, 2>(x) // x[:, 0::2]
inline constexpr Index to_end = std::numeric_limits<Index>::max();

namespace detail {

/// The elements that a slice takes along one axis.
struct SliceRange {
  Index start = 0;
  Index count = 0;
  Index step = 1;
};

/// Negative bounds count from the end, and bounds past either end are clamped.
constexpr SliceRange slice_range(Index extent, Index start, Index end, Index step) {
  if (extent == 0) return {};
  step = clamped(step, -extent, extent);
  const Index highest = step > 0 ? extent : extent - 1;
  start = clamped<Index>(start < 0 ? start + extent : start, 0, highest);
  end = clamped<Index>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, highest);
  const Index count = step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step);
  return count > 0 ? SliceRange{start, count, step} : SliceRange{};
}

/// The range along `axis`, where `list(operand)` gives a slice's integer operands.
template <class List>
constexpr SliceRange slice_range_along(IntSpan shape, Index axis, const List& list) {
  const IntSpan axes = list(3);
  for (Index i = 0; i < axes.size(); ++i)
    if (absolute_axis(axes[i], shape.size()) == axis)
      return slice_range(shape[axis], list(1)[i], list(2)[i], list(4)[i]);
  return {0, shape[axis], 1};
}

constexpr Index sliced_extent(Index extent, Index start, Index end, Index step) {
  if (is_static({extent, start, end, step})) return slice_range(extent, start, end, step).count;
  const bool takes_all =
      start == 0 && step == 1 && (end >= max_elements || must_equal(end, extent));
  return takes_all ? extent : unknown;
}

constexpr void infer_slice(Inference& in) {
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  if (!require_list(in, 1, starts) || !require_list(in, 2, ends) || !require_list(in, 3, axes) ||
      !require_list(in, 4, steps) ||
      !in.require(ends.size() == starts.size() && axes.size() == starts.size() &&
                      steps.size() == starts.size(),
                  "lists differ in length") ||
      !in.require(!steps.contains(0), "step is zero"))
    return;
  if (!is_static(axes)) return in.result(in[0].dtype, Ints::filled(in[0].rank(), unknown));
  if (!require_axes(in, axes, in[0].rank())) return;
  Ints shape = in[0].shape;
  for (Index i = 0; i < axes.size(); ++i)
    shape[axes[i]] = sliced_extent(shape[axes[i]], starts[i], ends[i], steps[i]);
  if (in[0].is_traced && shape.size() == 1 && axes.size() == 1 &&
      is_static({starts[0], ends[0], steps[0]})) {
    const SliceRange range = slice_range(in[0].size(), starts[0], ends[0], steps[0]);
    Ints elements;
    for (Index i = 0; i < range.count; ++i)
      elements.push_back(in[0].traced[range.start + i * range.step]);
    in.trace(elements);
  }
  in.result(in[0].dtype, shape);
}

inline void reference_slice(const Call& call) {
  const ArrayView x = call.operands[0];
  SliceRange ranges[max_rank];
  for (Index axis = 0; axis < x.rank(); ++axis)
    ranges[axis] = slice_range_along(
        x.shape, axis, [&](Index operand) { return index_list(call.operands[operand]); });
  for (Position at(call.results[0].shape); at; ++at) {
    const Index from = flatten_position(
        x.shape, [&](Index axis) { return ranges[axis].start + at[axis] * ranges[axis].step; });
    copy_elements(call.results[0], at.flat(), x, from);
  }
}

/// The typed `slice` takes one axis, and bounds that lie within it.
constexpr bool spell_slice(Spelling& out) {
  const IntSpan shape = out[0].shape;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    const auto [start, count, step] =
        slice_range_along(shape, axis, [&](Index operand) { return out[operand].traced; });
    if (count == shape[axis] && step > 0) continue;
    const Index end = start + count * step;
    Text bounds(axis, ", ", start, ", ");
    if (end < 0 || end > shape[axis]) bounds += "to_end";
    else bounds += end;
    if (step != 1) bounds += Text(", ", step);
    out.call("slice", bounds);
  }
  return true;
}

} // namespace detail

namespace ops {
/// (x, starts, ends, axes, steps), as in ONNX.
inline constexpr Op slice = detail::built_in({.name = "slice",
                                              .min_operands = 5,
                                              .shape_operands = 0b11110,
                                              .infer = detail::infer_slice,
                                              .reference = detail::reference_slice,
                                              .padding = detail::needs_static_amounts,
                                              .spell = detail::spell_slice});
} // namespace ops

/// Python's `x[start:end:step]` along one axis: `slice<1, 0, 8, 2>(x)` takes even columns.
constexpr Var slice(Var x, Index axis, Index start, Index end = to_end, Index step = 1) {
  Graph& graph = x.graph();
  if (end == to_end && step < 0) end = -to_end;
  return graph.add(ops::slice, {x, graph.integers({start}), graph.integers({end}),
                                graph.integers({detail::absolute_axis(axis, x.rank())}),
                                graph.integers({step})});
}

namespace detail {
constexpr Var flipped(Var x, Index axis) { return slice(x, axis, -1, to_end, -1); }

/// Bounds are constants here, so one past the end is a mistake rather than something to clamp.
template <Index Axis, Index Start, Index End, Index Step> struct Slice : ViewBuild {
  static constexpr Var build(Var x) {
    const Var part = tenon::slice(x, Axis, Start, End, Step);
    if (!fault_of(x.graph()).empty()) return part;
    const auto is_inside = [extent = x.extent(Axis)](Index bound) {
      return bound >= -extent && bound <= extent;
    };
    const bool is_backward =
        part.extent(Axis) == 0 && End != to_end &&
        absolute_axis(Start, x.extent(Axis)) != absolute_axis(End, x.extent(Axis));
    if (is_inside(Start) && (End == to_end || is_inside(End)) && !is_backward) return part;
    return internals(x.graph()).refuse("slice", "bounds are out of range", {x});
  }
};
} // namespace detail

TENON_TYPED_AS(slice, (Index Axis, Index Start, Index End = to_end, Index Step = 1),
               detail::Slice<Axis, Start, End, Step>)

} // namespace tenon::inline TENON_ABI
