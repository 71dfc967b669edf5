// The form that a sliding window takes in a plan whose state is held; see exec/in_place_state.hpp.
#pragma once

#include <tenon/ops/concat.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// The order of axes with that one outermost.
constexpr Ints with_outermost(Index axis, Index rank) {
  Ints order{axis};
  for (Index other = 0; other < rank; ++other)
    if (other != axis) order.push_back(other);
  return order;
}

constexpr void infer_append(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  if (!require_same_dtype(in, 2) || !require_axis(in, axis, in[1].rank())) return;
  Ints shape = permuted(in[1].shape, with_outermost(axis, in[1].rank()));
  if (!in.require(in[0].rank() > 0 && in[0].shape.from(1) == shape.span().from(1),
                  "extents differ off the axis"))
    return;
  shape[0] = add_dimensions(in[0].shape[0], shape[0]);
  in.result(in[0].dtype, shape);
}

constexpr Vec<Var> expand_append(Span<Var> operands, Attributes attributes) {
  const Ints order = with_outermost(attributes.as<ops::Axis>().axis, operands[1].rank());
  return {concat({operands[0], transpose(operands[1], order)}, 0)};
}

} // namespace detail

namespace ops {
/// (rows, x): the rows, then the steps of that axis of x as more rows. The first are not copied if
/// the result is at their address.
inline constexpr Op append = detail::built_in({.name = "append",
                                               .kind = Op::Kind::composite,
                                               .min_operands = 2,
                                               .attributes = fields_of<Axis>,
                                               .infer = detail::infer_append,
                                               .expand = detail::expand_append});
} // namespace ops

} // namespace tenon::inline TENON_ABI
