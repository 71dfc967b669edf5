// The distinct slices of a tensor.
#pragma once

#include <tenon/ops/top_k.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Unique {
  bool sorted = true;
  TENON_ATTRIBUTES(sorted)
};
} // namespace ops

namespace detail {

constexpr void infer_unique(Inference& in) {
  if (!require_axis(in, 0, in[0].rank())) return;
  in.result(DType::i64, {unknown});
  in.result(DType::i64, {in[0].shape[0]});
  in.result(DType::i64, {unknown});
}

TENON_DECL Vec<Array> evaluate_unique(const DynamicCall& call);

} // namespace detail

namespace ops {
/// Of the slices along the first axis: where each distinct one first occurs, which of those each
/// slice equals, and how often each occurs.
inline constexpr Op unique = detail::built_in({.name = "unique",
                                               .kind = Op::Kind::dynamic,
                                               .attributes = fields_of<Unique>,
                                               .infer = detail::infer_unique,
                                               .evaluate = detail::evaluate_unique});
} // namespace ops

/// What `unique` gives. Of [2, 1, 2], sorted, these are [1, 2], [1, 0], [1, 0, 1] and [1, 2].
struct Unique {
  Var values;
  Var first_indices;
  Var inverse_indices;
  Var counts;
};

/// The distinct slices along the first axis: ascending, or else in order of appearance.
/// `unique(x).values` of [2, 1, 2] is [1, 2]. This needs a `Session`.
constexpr Unique unique(Var x, bool sorted = true) {
  const Var firsts = x.graph().add(ops::unique, {x}, ops::Unique{sorted});
  return {gather(x, firsts), firsts, firsts.result(1), firsts.result(2)};
}

namespace detail {
template <bool Sorted, Var Unique::* Part> struct UniquePart {
  static constexpr Var build(Var x) { return tenon::unique(x, Sorted).*Part; }
};
template <class Values, class Firsts, class Inverse> struct TypedUnique {
  Values values;
  Firsts first_indices;
  Inverse inverse_indices;
  Firsts counts;
};
} // namespace detail

template <bool Sorted = true, detail::Typed X> constexpr auto unique(const X& x) {
  const auto values = detail::apply_to<detail::UniquePart<Sorted, &Unique::values>>(x);
  const auto firsts = detail::apply_to<detail::UniquePart<Sorted, &Unique::first_indices>>(x);
  const auto inverse = detail::apply_to<detail::UniquePart<Sorted, &Unique::inverse_indices>>(x);
  return detail::TypedUnique<decltype(values), decltype(firsts), decltype(inverse)>{
      values, firsts, inverse, detail::apply_to<detail::UniquePart<Sorted, &Unique::counts>>(x)};
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/unique.ipp>
#endif
