// Selection by a mask, whose result has a size that the data decides.
#pragma once

#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

TENON_DECL Vec<Array> evaluate_non_zero(const DynamicCall& call);

} // namespace detail

namespace ops {
/// The positions of the elements that are not zero, in row-major order, as [rank, count].
inline constexpr Op non_zero = detail::built_in(
    {.name = "non_zero",
     .kind = Op::Kind::dynamic,
     .infer = [](Inference& in) { in.result(DType::i64, {in[0].rank(), unknown}); },
     .evaluate = detail::evaluate_non_zero});
} // namespace ops

/// Where x is not zero, as [rank, count]: `non_zero(x)` of [0, 7, 7] is [[1, 2]]. The count depends
/// on the data, so this needs a `Session`.
constexpr Var non_zero(Var x) { return x.graph().add(ops::non_zero, {x}); }

TENON_TYPED_AS(non_zero, (class = void), detail::Plain<ops::non_zero>)

/// The slices of x along `axis` for which the vector `keep` is true: `compress<0>(rows, keep)`.
/// A `Model` takes this only under a sum, which a rewrite turns into a masked sum.
constexpr Var compress(Var x, Var keep, Index axis = 0) {
  if (keep.rank() != 1)
    return detail::internals(x.graph()).refuse("compress", "mask must be a vector", {x, keep});
  return gather(x, reshape(non_zero(keep), IntSpan{-1}), axis);
}

TENON_TYPED(compress, (Index Axis = 0), Axis)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/non_zero.ipp>
#endif
