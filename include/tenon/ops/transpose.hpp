// Reordering axes.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Transpose {
  IntSpan order = {};
  TENON_ATTRIBUTES(order)
};
} // namespace ops

namespace detail {

constexpr void infer_transpose(Inference& in) {
  Ints order = in.attributes.as<ops::Transpose>().order;
  if (!in.require(order.size() == in[0].rank(), "order must list every axis") ||
      !require_axes(in, order, in[0].rank()) ||
      !in.require(order.span() == in.attributes.as<ops::Transpose>().order, "axis is out of range"))
    return;
  in.result(in[0].dtype, permuted(in[0].shape, order));
}

inline void reference_transpose(const Call& call) {
  const IntSpan order = call.attributes.as<ops::Transpose>().order;
  for (Position at(call.operands[0].shape); at; ++at) {
    const Index to =
        flatten_position(call.results[0].shape, [&](Index axis) { return at[order[axis]]; });
    copy_elements(call.results[0], to, call.operands[0], at.flat());
  }
}

} // namespace detail

namespace ops {
/// Axis `i` of the result is axis `order[i]` of the operand.
inline constexpr Op transpose = detail::built_in({.name = "transpose",
                                                  .attributes = fields_of<Transpose>,
                                                  .infer = detail::infer_transpose,
                                                  .reference = detail::reference_transpose,
                                                  .padding = detail::ignores_padding,
                                                  .spell = detail::spell_as_defined});
} // namespace ops

/// Axis `i` of the result is axis `order[i]` of x: `transpose<0, 2, 3, 1>(image)` is channels-last.
constexpr Var transpose(Var x, IntSpan order) {
  Ints absolute;
  for (const Index axis : order) absolute.push_back(detail::absolute_axis(axis, x.rank()));
  return absolute == detail::iota(0, x.rank())
             ? x
             : x.graph().add(ops::transpose, {x}, ops::Transpose{absolute});
}

/// Swaps the last two axes.
constexpr Var transpose(Var x) {
  if (x.rank() < 2) return x;
  return transpose(x, detail::concatenated(detail::iota(0, x.rank() - 2), {-1, -2}));
}

namespace detail {
template <Index... Order> struct Transpose : ViewBuild {
  static constexpr Var build(Var x) {
    return sizeof...(Order) == 0 ? tenon::transpose(x) : tenon::transpose(x, span_of<Order...>);
  }
};
} // namespace detail
TENON_TYPED_AS(transpose, (Index... Order), detail::Transpose<Order...>)

} // namespace tenon::inline TENON_ABI
