// The largest or smallest elements along an axis.
#pragma once

#include <tenon/ops/indexed.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct TopK {
  bool largest = true;
  TENON_ATTRIBUTES(largest)
};
} // namespace ops

namespace detail {

/// A strict order on all values, in which NaN is the largest.
template <class Wide> constexpr bool sorts_before(Wide a, Wide b) {
  return a == a && (b != b || a < b);
}

constexpr void infer_top_k(Inference& in) {
  Ints shape = in[0].shape;
  Ints count;
  if (!require_axis(in, 0, shape.size()) || !require_list(in, 1, count) ||
      !in.require(count.size() == 1, "k must be one number") ||
      !in.require(!is_static({count[0], shape.back()}) || count[0] <= shape.back(),
                  "k is larger than the axis"))
    return;
  shape.back() = count[0];
  in.result(DType::i64, shape);
}

constexpr bool spell_top_k(Spelling& out) {
  out.member = ".indices";
  const bool largest = out.node.attributes.as<ops::TopK>().largest;
  return out.call("top_k", Text(out.node.shape.back(), largest ? "" : ", -1, false"));
}

TENON_DECL void reference_top_k(const Call& call);

} // namespace detail

namespace ops {
/// (x, k as a list of one int64): the indices of the k best along the last axis, best first. Of
/// equal values the earlier is better.
inline constexpr Op top_k = detail::built_in({.name = "top_k",
                                              .min_operands = 2,
                                              .attributes = fields_of<TopK>,
                                              .shape_operands = 0b10,
                                              .infer = detail::infer_top_k,
                                              .reference = detail::reference_top_k,
                                              .spell = detail::spell_top_k});
} // namespace ops

/// What `top_k` gives: the elements, and their positions along the axis.
struct TopK {
  Var values;
  Var indices;
};

/// The k largest or smallest elements along an axis, best first, and where they are. NaN is the
/// largest, and of equal elements the earlier comes first.
///
///     const auto [best, classes] = top_k<5>(scores);
constexpr TopK top_k(Var x, Var k, Index axis = -1, bool largest = true) {
  Ints checked{axis};
  if (!detail::check_axes("top_k", x, checked, x.rank())) return {x, x};
  Ints swap = detail::iota(0, x.rank());
  swap[checked[0]] = x.rank() - 1;
  swap.back() = checked[0];
  const Var indices =
      transpose(x.graph().add(ops::top_k, {transpose(x, swap), k}, ops::TopK{largest}), swap);
  return {gather_elements(x, indices, axis), indices};
}

namespace detail {
template <Index K, Index Axis, bool Largest, Var TopK::* Part> struct TopKPart {
  static constexpr Var build(Var x) {
    return tenon::top_k(x, x.graph().integers({K}), Axis, Largest).*Part;
  }
};
template <class Values, class Indices> struct TypedTopK {
  Values values;
  Indices indices;
};
} // namespace detail

template <Index K, Index Axis = -1, bool Largest = true, detail::Typed X>
constexpr auto top_k(const X& x) {
  const auto values = detail::apply_to<detail::TopKPart<K, Axis, Largest, &TopK::values>>(x);
  if constexpr (detail::is_invalid<decltype(values)>) {
    return detail::TypedTopK<decltype(values), decltype(values)>{};
  } else {
    const auto indices = detail::apply_to<detail::TopKPart<K, Axis, Largest, &TopK::indices>>(x);
    return detail::TypedTopK<decltype(values), decltype(indices)>{values, indices};
  }
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/top_k.ipp>
#endif
