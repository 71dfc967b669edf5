// Winograd's minimal filtering F(Tile, 3) in one dimension (Lavin and Gray, 2016):
// `output(filter(g) * input(d))` is the correlation of `Tile + 2` values `d` with three taps `g`.
#pragma once

#include <tenon/core/simd.hpp>
#include <tenon/core/unroll.hpp>

namespace tenon::inline TENON_ISA::detail {

template <class T, int Tile> struct WinogradLine;

/// Interpolates at 0, 1, -1 and infinity.
template <class T> struct WinogradLine<T, 2> {
  using Batch = simd::Batch<T>;

  TENON_INLINE static void input(const Batch (&d)[4], Batch (&to)[4]) {
    to[0] = d[0] - d[2];
    to[1] = d[1] + d[2];
    to[2] = d[2] - d[1];
    to[3] = d[3] - d[1];
  }

  TENON_INLINE static void filter(const Batch (&g)[3], Batch (&to)[4]) {
    const Batch ends = g[0] + g[2];
    to[0] = g[0];
    to[1] = (ends + g[1]) * T{0.5};
    to[2] = (ends - g[1]) * T{0.5};
    to[3] = g[2];
  }

  TENON_INLINE static void output(const Batch (&m)[4], Batch (&to)[2]) {
    to[0] = m[0] + m[1] + m[2];
    to[1] = m[1] - m[2] + m[3];
  }
};

/// Interpolates at 0, 1, -1, 2, -2 and infinity.
template <class T> struct WinogradLine<T, 4> {
  using Batch = simd::Batch<T>;

  TENON_INLINE static Batch scaled_sum(T factor, Batch scaled, Batch other) {
    return simd::fma(simd::broadcast(factor), scaled, other);
  }

  TENON_INLINE static void input(const Batch (&d)[6], Batch (&to)[6]) {
    const Batch even_at_one = scaled_sum(-4, d[2], d[4]);
    const Batch odd_at_one = scaled_sum(-4, d[1], d[3]);
    const Batch even_at_two = d[4] - d[2];
    const Batch odd_at_two = d[3] - d[1];
    to[0] = scaled_sum(-4, d[2] - d[0], even_at_two);
    to[1] = even_at_one + odd_at_one;
    to[2] = even_at_one - odd_at_one;
    to[3] = scaled_sum(2, odd_at_two, even_at_two);
    to[4] = scaled_sum(-2, odd_at_two, even_at_two);
    to[5] = scaled_sum(-4, odd_at_two, d[5] - d[3]);
  }

  TENON_INLINE static void filter(const Batch (&g)[3], Batch (&to)[6]) {
    const Batch even_at_one = (g[0] + g[2]) * (T{-1} / 6);
    const Batch even_at_two = scaled_sum(4, g[2], g[0]) * (T{1} / 24);
    to[0] = g[0] * T{0.25};
    to[1] = scaled_sum(T{-1} / 6, g[1], even_at_one);
    to[2] = scaled_sum(T{1} / 6, g[1], even_at_one);
    to[3] = scaled_sum(T{1} / 12, g[1], even_at_two);
    to[4] = scaled_sum(T{-1} / 12, g[1], even_at_two);
    to[5] = g[2];
  }

  TENON_INLINE static void output(const Batch (&m)[6], Batch (&to)[4]) {
    const Batch even_at_one = m[1] + m[2];
    const Batch odd_at_one = m[1] - m[2];
    const Batch even_at_two = m[3] + m[4];
    const Batch odd_at_two = m[3] - m[4];
    to[0] = m[0] + even_at_one + even_at_two;
    to[1] = scaled_sum(2, odd_at_two, odd_at_one);
    to[2] = scaled_sum(4, even_at_two, even_at_one);
    to[3] = scaled_sum(8, odd_at_two, odd_at_one) + m[5];
  }
};

/// Applies `line` along the rows of the square that `load(y, x)` gives, and then down its columns,
/// and passes the result to `store(y, x, value)`. Every load comes before the first store.
template <class T, int From, int To, class Line, class Load, class Store>
TENON_INLINE void transform_square(const Line& line, const Load& load, const Store& store) {
  simd::Batch<T> halfway[From][To];
  unroll<From>([&](auto y) TENON_INLINE_LAMBDA {
    simd::Batch<T> row[From];
    unroll<From>([&](auto x) TENON_INLINE_LAMBDA { row[x] = load(y, x); });
    line(row, halfway[y]);
  });
  unroll<To>([&](auto x) TENON_INLINE_LAMBDA {
    simd::Batch<T> column[From];
    simd::Batch<T> result[To];
    unroll<From>([&](auto y) TENON_INLINE_LAMBDA { column[y] = halfway[y][x]; });
    line(column, result);
    unroll<To>([&](auto y) TENON_INLINE_LAMBDA { store(y, x, result[y]); });
  });
}

} // namespace tenon::inline TENON_ISA::detail
