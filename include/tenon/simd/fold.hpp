// Reducing a run of vectors to one.
#pragma once

#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Combines two numbers, or two `Raw` vectors. Integers wrap, and NaN propagates.
template <Reduction R> struct Reducer {
  template <class X> TENON_INLINE X operator()(X a, X b) const {
    if constexpr (R == Reduction::min) return unless_nan(b, simd::Smaller{}(a, b));
    else if constexpr (R == Reduction::max) return unless_nan(b, simd::Larger{}(a, b));
    else if constexpr (std::is_integral_v<X>) return arithmetic<std::uint64_t>(a, b);
    else if constexpr (requires { requires std::is_integral_v<simd::LaneOf<X>>; })
      return arithmetic<simd::Raw<Word<sizeof(a[0])>, simd::width_of<X>>>(a, b);
    else return arithmetic<X>(a, b);
  }

private:
  /// Kept apart from the comparison, which can then be one instruction.
  template <class X> TENON_INLINE static X unless_nan(X b, X chosen) { return b != b ? b : chosen; }

  template <class Work, class X> TENON_INLINE static X arithmetic(X a, X b) {
    if constexpr (R == Reduction::prod) return X(Work(a) * Work(b));
    else return X(Work(a) + Work(b));
  }
};

/// Combines `item(0)` .. `item(count - 1)`, at least one, in four chains that hide the latency.
template <bool Unrolls = false, class Combiner, class Item>
TENON_INLINE auto fold_vectors(Index count, const Combiner& combine, const Item& item) {
  auto total = item(0).lanes;
  const Index grouped = count & -Index{4};
  if (grouped > 0) {
    decltype(total) chains[4] = {total, item(1).lanes, item(2).lanes, item(3).lanes};
    for_each_index<Unrolls>(1, grouped / 4, [&](Index group) TENON_INLINE_LAMBDA {
      unroll<4>([&](int k) TENON_INLINE_LAMBDA {
        chains[k] = combine(chains[k], item(4 * group + k).lanes);
      });
    });
    total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  }
  for (Index i = greater_of<Index>(grouped, 1); i < count; ++i)
    total = combine(total, item(i).lanes);
  return total;
}

/// Combines the vectors `item(start, count)` that cover `size` elements, lane by lane.
template <int W, bool MayHaveRest = true, bool Unrolls = false, class T, class Combiner, class Item>
TENON_INLINE auto fold_row(Index size, T identity, const Combiner& combine, const Item& item) {
  const Index whole = size & -Index{W};
  const auto whole_item = [&](Index i) TENON_INLINE_LAMBDA { return item(i * W, Constant<W>{}); };
  auto total =
      whole > 0 ? fold_vectors<Unrolls>(whole / W, combine, whole_item) : splat<W>(identity).lanes;
  if constexpr (MayHaveRest)
    if (whole < size)
      total = combine(total, padded(item(whole, size - whole), size - whole, identity).lanes);
  return total;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
