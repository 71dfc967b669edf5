// Winograd's minimal filtering F(Tile, 3) in one dimension (Lavin and Gray, 2016):
// `output(filter(g) * input(d))` is the correlation of `Tile + 2` values `d` with three taps `g`.
#pragma once

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/simd/batch.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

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

/// Interpolates at 0, +-2/3, +-3/2 and infinity, which rounds less than the usual +-1 and +-2.
template <class T> struct WinogradLine<T, 4> {
  using Batch = simd::Batch<T>;
  static constexpr double far = 1.5;
  static constexpr double near = 1 / far;

  /// What the filter's value at `point`, or at its negative, is multiplied by.
  static constexpr double weight_at(double point) {
    return 1 / (2 * point * point * (point * point - 1 / (point * point)));
  }

  TENON_INLINE static Batch scaled_sum(double factor, Batch scaled, Batch other) {
    return simd::fma(simd::broadcast(static_cast<T>(factor)), scaled, other);
  }

  TENON_INLINE static void input(const Batch (&d)[6], Batch (&to)[6]) {
    constexpr double both = near * near + far * far;
    const Batch even_near = scaled_sum(-far * far, d[2], d[4]);
    const Batch odd_near = scaled_sum(-far * far, d[1], d[3]);
    const Batch even_far = scaled_sum(-near * near, d[2], d[4]);
    const Batch odd_far = scaled_sum(-near * near, d[1], d[3]);
    to[0] = scaled_sum(-both, d[2], d[0] + d[4]);
    to[1] = scaled_sum(near, odd_near, even_near);
    to[2] = scaled_sum(-near, odd_near, even_near);
    to[3] = scaled_sum(far, odd_far, even_far);
    to[4] = scaled_sum(-far, odd_far, even_far);
    to[5] = scaled_sum(-both, d[3], d[1] + d[5]);
  }

  /// Calls `use(number, point)` for `filter`'s points, without the factors that `scale` applies. A
  /// far point is a near one of the reversed taps, so this takes few registers.
  template <class Use>
  TENON_INLINE static void unscaled_filter(const Batch (&g)[3], const Use& use) {
    use(0, g[0]);
    use(5, g[2]);
    const Batch even_near = scaled_sum(near * near, g[2], g[0]);
    use(1, scaled_sum(near, g[1], even_near));
    use(2, scaled_sum(-near, g[1], even_near));
    const Batch even_far = scaled_sum(near * near, g[0], g[2]);
    use(3, scaled_sum(near, g[1], even_far));
    use(4, scaled_sum(-near, g[1], even_far));
  }

  TENON_INLINE static void scale(Batch (&points)[6]) {
    constexpr auto of_near = static_cast<T>(weight_at(near));
    constexpr auto of_far = static_cast<T>(weight_at(far) * far * far);
    unroll<4>([&](auto i) TENON_INLINE_LAMBDA { points[i + 1] *= i < 2 ? of_near : of_far; });
  }

  TENON_INLINE static void filter(const Batch (&g)[3], Batch (&to)[6]) {
    unscaled_filter(g, [&](int number, Batch point) TENON_INLINE_LAMBDA { to[number] = point; });
    scale(to);
  }

  TENON_INLINE static void output(const Batch (&m)[6], Batch (&to)[4]) {
    const Batch even_near = m[1] + m[2];
    const Batch odd_near = m[1] - m[2];
    const Batch even_far = m[3] + m[4];
    const Batch odd_far = m[3] - m[4];
    to[0] = m[0] + even_near + even_far;
    to[1] = scaled_sum(far, odd_far, odd_near * static_cast<T>(near));
    to[2] = scaled_sum(far * far, even_far, even_near * static_cast<T>(near * near));
    to[3] = scaled_sum(far * far * far, odd_far, scaled_sum(near * near * near, odd_near, m[5]));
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

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
