// Operations across lanes: horizontal reductions and in-register transposes.
#pragma once

#include <utility>

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/simd/batch.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

template <class Vector>
using LaneOf = std::remove_cvref_t<decltype(std::declval<const Vector&>()[0])>;
template <class Vector> inline constexpr int width_of = sizeof(Vector) / sizeof(LaneOf<Vector>);
template <int N> using LaneList = std::make_integer_sequence<int, N>;

/// Lanes `First` onward, as many as are listed.
template <int First, class Vector, int... I>
TENON_INLINE auto lanes_from(Vector value, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(value, value, (First + I)...);
}

template <class T> TENON_INLINE Batch<T> reversed(Batch<T> value) {
  return [raw = to_raw(value)]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
    return from_raw<T>(__builtin_shufflevector(raw, raw, (lanes<T> - 1 - I)...));
  }(LaneList<lanes<T>>{});
}

/// Of two numbers or `Raw` vectors; `a` if either is NaN.
struct Larger {
  template <class X> TENON_INLINE X operator()(X a, X b) const {
    if constexpr (std::is_same_v<X, Raw<float>>)
      return to_raw(at_least(from_raw<float>(a), from_raw<float>(b)));
    else return a < b ? b : a;
  }
};

struct Smaller {
  template <class X> TENON_INLINE X operator()(X a, X b) const {
    if constexpr (std::is_same_v<X, Raw<float>>)
      return to_raw(at_most(from_raw<float>(a), from_raw<float>(b)));
    else return b < a ? b : a;
  }
};

/// Combines the lanes of a `Raw` vector pairwise. `combine` takes two vectors of any width.
template <class Vector, class Combine>
TENON_INLINE LaneOf<Vector> fold_lanes(Vector value, const Combine& combine) {
  constexpr int half = width_of<Vector> / 2;
  if constexpr (half == 1) {
    return combine(value, __builtin_shufflevector(value, value, 1, 0))[0];
  } else if constexpr (sizeof(Vector) == 16 && half == 2) {
    // Two-lane vectors of floats are emulated on x86, so the last rounds stay at 128 bits.
    const Vector pairs = combine(value, __builtin_shufflevector(value, value, 2, 3, 0, 1));
    return combine(pairs, __builtin_shufflevector(pairs, pairs, 1, 0, 3, 2))[0];
  } else {
    const auto low = lanes_from<0>(value, LaneList<half>{});
    return fold_lanes(combine(low, lanes_from<half>(value, LaneList<half>{})), combine);
  }
}

/// Where lane `i` comes from when each span takes every other block of that span of two operands.
constexpr int alternate_source(int i, int width, int span, int block, int parity) {
  const int place = i % (span / 2);
  return (i % span < span / 2 ? 0 : width) + i / span * span +
         (place / block * 2 + parity) * block + place % block;
}

/// By default, the even or the odd lanes of `a` and then those of `b`.
template <int Parity, int Span = 0, int Block = 1, class Vector, int... I>
TENON_INLINE Vector alternate_lanes(Vector a, Vector b,
                                    std::integer_sequence<int, I...> /*lanes*/) {
  constexpr int width = sizeof...(I);
  return __builtin_shufflevector(
      a, b, alternate_source(I, width, Span == 0 ? width : Span, Block, Parity)...);
}

/// `fold_lanes` of as many vectors as they have lanes, in far fewer steps.
template <int Count, class Vector, class Combine>
TENON_INLINE Vector fold_each(const Vector* vectors, const Combine& combine) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    constexpr LaneList<width_of<Vector>> all;
    const Vector a = fold_each<Count / 2>(vectors, combine);
    const Vector b = fold_each<Count / 2>(vectors + Count / 2, combine);
    // Shuffles within 128 bits are the quickest, so the rounds that have most of them stay there.
    constexpr int near = lesser<int>(16 / sizeof(a[0]), width_of<Vector>);
    constexpr int span = Count <= near ? near : width_of<Vector>;
    constexpr int block = Count <= near ? 1 : near;
    return combine(alternate_lanes<0, span, block>(a, b, all),
                   alternate_lanes<1, span, block>(a, b, all));
  }
}

template <class T> TENON_INLINE T reduce_sum(Batch<T> value) {
  return fold_lanes(to_raw(value), [](auto a, auto b) TENON_INLINE_LAMBDA { return a + b; });
}

/// The largest lane. A NaN may be passed over.
template <class T> TENON_INLINE T reduce_max(Batch<T> value) {
  return fold_lanes(to_raw(value), Larger{});
}

/// Where lane `i` of a zip comes from: within each span, blocks alternate between the same half of
/// the two operands.
constexpr int zip_source(int i, int width, int span, int block, int half) {
  const int position = i % span / block;
  return position % 2 * width + i / span * span + half * span / 2 + position / 2 * block +
         i % block;
}

template <int Span, int Block, int Half, class Vector, int... I>
TENON_INLINE Vector zip(Vector a, Vector b, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, zip_source(I, sizeof...(I), Span, Block, Half)...);
}

/// Transposes, in each group of `Span` rows and lanes, the square of blocks of `Block` lanes.
template <int Span, int Block, int Left = Span / Block, class Vector, int N>
TENON_INLINE void zip_rounds(Vector (&rows)[N]) {
  if constexpr (Left > 1) {
    Vector zipped[N];
    unroll<N>([&](auto row) TENON_INLINE_LAMBDA {
      constexpr int position = row % Span / Block;
      constexpr int first = row / Span * Span + position / 2 * Block + row % Block;
      zipped[row] =
          zip<Span, Block, position % 2>(rows[first], rows[first + Span / 2], LaneList<N>{});
    });
    unroll<N>([&](auto row) TENON_INLINE_LAMBDA { rows[row] = zipped[row]; });
    zip_rounds<Span, Block, Left / 2>(rows);
  }
}

/// Transposes a square of `Raw` vectors: first within 128 bits, where shuffles are cheap.
template <class Vector, int N> TENON_INLINE void transpose_raw(Vector (&rows)[N]) {
  static_assert(N == width_of<Vector>);
  constexpr int near = lesser<int>(N, 16 / sizeof(LaneOf<Vector>));
  zip_rounds<near, 1>(rows);
  zip_rounds<N, near>(rows);
}

template <class T> TENON_INLINE void transpose(Batch<T> (&rows)[lanes<T>]) {
  Raw<T> raw[lanes<T>];
  unroll<lanes<T>>([&](auto row) TENON_INLINE_LAMBDA { raw[row] = to_raw(rows[row]); });
  transpose_raw(raw);
  unroll<lanes<T>>([&](auto row) TENON_INLINE_LAMBDA { rows[row] = from_raw<T>(raw[row]); });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
