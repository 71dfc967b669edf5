// Joining tensors along an axis.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void trace_concat(Inference& in) {
  Ints elements;
  bool knows_some = false;
  for (Index i = 0; i < in.count(); ++i) {
    if (!is_traceable(in[i].dtype, in[i].shape)) return;
    knows_some = knows_some || in[i].is_traced;
    elements.append(traced_or_unknown(in[i]));
  }
  if (knows_some) in.trace(elements);
}

constexpr void infer_concat(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  Ints shape = in[0].shape;
  if (!require_same_dtype(in, in.count()) || !require_axis(in, axis, shape.size())) return;
  for (Index i = 1; i < in.count(); ++i) {
    if (!in.require(in[i].rank() == shape.size(), "ranks differ")) return;
    for (Index other = 0; other < shape.size(); ++other) {
      const Index extent = in[i].shape[other];
      if (!in.require(other == axis || may_equal(shape[other], extent),
                      "extents differ off the axis"))
        return;
      shape[other] =
          other == axis ? add_dimensions(shape[other], extent) : more_exact(shape[other], extent);
    }
  }
  if (axis == 0) trace_concat(in);
  in.result(in[0].dtype, shape);
}

inline void reference_concat(const Call& call) {
  const Index axis = call.attributes.as<ops::Axis>().axis;
  const AroundAxis whole(call.results[0].shape, axis);
  Index start = 0;
  for (const ArrayView& operand : call.operands) {
    const AroundAxis part(operand.shape, axis);
    for (Index outer = 0; outer < part.outer; ++outer)
      copy_elements(call.results[0], whole.flat(outer, start, 0), operand, part.flat(outer, 0, 0),
                    part.extent * part.inner);
    start += part.extent;
  }
}

} // namespace detail

namespace ops {
inline constexpr Op concat = detail::built_in({.name = "concat",
                                               .max_operands = Op::any_number,
                                               .attributes = fields_of<Axis>,
                                               .infer = detail::infer_concat,
                                               .reference = detail::reference_concat,
                                               .padding = detail::needs_static_axis,
                                               .spell = detail::spell_as_defined});
} // namespace ops

/// Joins tensors that agree off that axis: `concat<1>(a, b)` of [2, 3] and [2, 4] is [2, 7].
constexpr Var concat(Span<Var> parts, Index axis) {
  if (parts.empty()) detail::fail("concat: nothing to join");
  return parts[0].graph().add(ops::concat, parts,
                              ops::Axis{detail::absolute_axis(axis, parts[0].rank())});
}

namespace detail {
template <Index Axis> struct Concat {
  static constexpr Var build(auto... parts) { return tenon::concat({parts...}, Axis); }
};
} // namespace detail
TENON_TYPED_AS(concat, (Index Axis), detail::Concat<Axis>)

} // namespace tenon::inline TENON_ABI
