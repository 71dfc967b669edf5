// Softmax and its logarithm.
#pragma once

#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_softmax(Inference& in) {
  if (require_floating(in) && require_axis(in, in.attributes.as<ops::Axis>().axis, in[0].rank()))
    in.result(in[0].dtype, in[0].shape);
}

template <bool Logarithm>
constexpr Vec<Var> expand_softmax(Span<Var> operands, Attributes attributes) {
  const Ints axis{attributes.as<ops::Axis>().axis};
  const auto total = [&](Var terms) { return sum(terms, axis, Reduced::keep); };
  return {rounded_once(operands[0], [&](Var x) {
    const Var shifted = x - amax(x, axis, Reduced::keep);
    if (Logarithm) return shifted - log_sum_of_powers(shifted, total);
    const Var powers = exp(shifted);
    return powers / total(powers);
  })};
}

} // namespace detail

namespace ops {
inline constexpr Op softmax = detail::built_in({.name = "softmax",
                                                .kind = Op::Kind::composite,
                                                .attributes = fields_of<Axis>,
                                                .infer = detail::infer_softmax,
                                                .expand = detail::expand_softmax<false>,
                                                .padding = detail::needs_static_axis,
                                                .spell = detail::spell_as_defined});
inline constexpr Op log_softmax = detail::built_in({.name = "log_softmax",
                                                    .kind = Op::Kind::composite,
                                                    .attributes = fields_of<Axis>,
                                                    .infer = detail::infer_softmax,
                                                    .expand = detail::expand_softmax<true>,
                                                    .padding = detail::needs_static_axis,
                                                    .spell = detail::spell_as_defined});
} // namespace ops

/// `exp(x) / sum(exp(x))` along an axis, without overflow: `softmax<1>(scores)`.
constexpr Var softmax(Var x, Index axis = -1) {
  return x.graph().add(ops::softmax, {x}, ops::Axis{detail::absolute_axis(axis, x.rank())});
}
TENON_TYPED(softmax, (Index Axis = -1), Axis)

/// The logarithm of `softmax`, right also where that rounds to 0 or 1: `log_softmax<1>(scores)`.
constexpr Var log_softmax(Var x, Index axis = -1) {
  return x.graph().add(ops::log_softmax, {x}, ops::Axis{detail::absolute_axis(axis, x.rank())});
}

TENON_TYPED(log_softmax, (Index Axis = -1), Axis)

} // namespace tenon::inline TENON_ABI
