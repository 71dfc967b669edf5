// Weighted sums of slices that are picked by index, which is what resampling along an axis is.
#pragma once

#include <tenon/ops/gather.hpp>
#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

constexpr void infer_weighted_gather(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  if (!require_floating(in) || !require_axis(in, axis, in[0].rank()) ||
      !in.require(in[1].dtype == DType::i64, "indices must be int64") ||
      !in.require(in[2].dtype == in[0].dtype, "element types differ") ||
      !in.require(in[1].rank() == 2 && may_equal(in[1].shape, in[2].shape),
                  "needs two of [taps, results]"))
    return;
  Ints shape = in[0].shape;
  shape[axis] = in[1].shape[1];
  in.result(in[0].dtype, shape);
}

/// A few taps are added one by one, so that no value is larger than the result.
constexpr Vec<Var> expand_weighted_gather(Span<Var> operands, Attributes attributes) {
  constexpr Index most_unrolled = 8;
  const Index axis = attributes.as<ops::Axis>().axis;
  const Index taps = operands[1].extent(0);
  return {rounded_once(operands[0], [&](Var x) {
    const auto terms = [&](Var indices, Var weights) {
      const Var read = tenon::gather(x, indices, axis);
      return read * unsqueeze(at_least_single(weights), iota(weights.rank(), read.rank() - axis));
    };
    if (is_symbolic(taps) || taps == 0 || taps > most_unrolled)
      return sum(terms(operands[1], operands[2]), {axis});
    Var total;
    for (Index tap = 0; tap < taps; ++tap) {
      const Var number = x.graph().scalar(DType::i64, tap);
      const Var indices = tenon::gather(operands[1], number);
      const Var term = terms(indices, tenon::gather(operands[2], number));
      total = tap == 0 ? term : total + term;
    }
    return total;
  })};
}

} // namespace detail

namespace ops {
/// (x, indices [taps, results], weights [taps, results]).
inline constexpr Op weighted_gather = detail::built_in({.name = "weighted_gather",
                                                        .kind = Op::Kind::composite,
                                                        .min_operands = 3,
                                                        .attributes = fields_of<Axis>,
                                                        .infer = detail::infer_weighted_gather,
                                                        .expand = detail::expand_weighted_gather,
                                                        .padding = detail::resolves_indices,
                                                        .spell = detail::spell_as_defined});
} // namespace ops

/// Slice `i` of the result is the sum, over the taps `t`, of slice `indices[t, i]` of x times
/// `weights[t, i]`. The indices are int64, and are checked as in `gather`.
///
///     weighted_gather<1>(signal, neighbours, shares)
constexpr Var weighted_gather(Var x, Var indices, Var weights, Index axis = 0) {
  return x.graph().add(ops::weighted_gather, {x, indices, weights},
                       ops::Axis{detail::absolute_axis(axis, x.rank())});
}
TENON_TYPED(weighted_gather, (Index Axis = 0), Axis)

} // namespace tenon::inline TENON_ABI
