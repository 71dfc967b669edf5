// Stockham's transform of a column of vectors, in which each lane is a signal of its own.
//
// Layout: each point is a vector of real parts and then one of imaginary parts. Loops: pass, root,
// and the butterflies that share that root.
#pragma once

#include <tenon/kernels/fft/spec.hpp>
#include <tenon/simd/shuffle.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A complex number in each lane.
template <class T> struct ComplexBatch {
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr simd::LaneList<lanes> all{};

  simd::Batch<T> real;
  simd::Batch<T> imaginary;

  TENON_INLINE static ComplexBatch broadcast(const T* pair) {
    return {simd::broadcast(pair[0]), simd::broadcast(pair[1])};
  }

  TENON_INLINE static ComplexBatch load(const T* column, Index point) {
    return {simd::load(column + 2 * lanes * point), simd::load(column + 2 * lanes * point + lanes)};
  }
  TENON_INLINE void store(T* column, Index point) const {
    simd::store(column + 2 * lanes * point, real);
    simd::store(column + 2 * lanes * point + lanes, imaginary);
  }

  /// Reads `count` numbers that lie in pairs. The other lanes are zero.
  TENON_INLINE static ComplexBatch load_pairs(const T* from, Index count = lanes) {
    const auto low = simd::to_raw(simd::load_up_to(from, lesser(2 * count, lanes)));
    const auto high = 2 * count > lanes
                          ? simd::to_raw(simd::load_up_to(from + lanes, 2 * count - lanes))
                          : simd::Raw<T>{};
    return {simd::from_raw<T>(simd::alternate_lanes<0>(low, high, all)),
            simd::from_raw<T>(simd::alternate_lanes<1>(low, high, all))};
  }
  TENON_INLINE void store_pairs(T* to, Index count = lanes) const {
    const auto a = simd::to_raw(real);
    const auto b = simd::to_raw(imaginary);
    simd::store_up_to(to, simd::from_raw<T>(simd::zip<lanes, 1, 0>(a, b, all)),
                      lesser(2 * count, lanes));
    if (2 * count > lanes)
      simd::store_up_to(to + lanes, simd::from_raw<T>(simd::zip<lanes, 1, 1>(a, b, all)),
                        2 * count - lanes);
  }

  TENON_INLINE ComplexBatch operator+(ComplexBatch b) const {
    return {real + b.real, imaginary + b.imaginary};
  }
  TENON_INLINE ComplexBatch operator-(ComplexBatch b) const {
    return {real - b.real, imaginary - b.imaginary};
  }
  TENON_INLINE ComplexBatch operator*(ComplexBatch b) const {
    return {real * b.real - imaginary * b.imaginary,
            simd::fma(real, b.imaginary, imaginary * b.real)};
  }
  TENON_INLINE ComplexBatch plus_i_times(ComplexBatch b) const {
    return {real - b.imaginary, imaginary + b.real};
  }
  TENON_INLINE ComplexBatch minus_i_times(ComplexBatch b) const {
    return {real + b.imaginary, imaginary - b.real};
  }
  TENON_INLINE ComplexBatch plus_scaled(ComplexBatch b, T factor) const {
    return {simd::fma_scalar(factor, b.real, real),
            simd::fma_scalar(factor, b.imaginary, imaginary)};
  }
  TENON_INLINE ComplexBatch scaled(T real_factor, T imaginary_factor) const {
    return {real * simd::broadcast(real_factor), imaginary * simd::broadcast(imaginary_factor)};
  }
};

/// Calls `body` with 0 .. count-1, unrolled unless `Known`, which is then the count, is 0.
template <int Known, class Body> TENON_INLINE void count_to(Index count, const Body& body) {
  if constexpr (Known > 0) unroll<Known>(body);
  else
    for (Index i = 0; i < count; ++i) body(i);
}

/// The transform of `radix` points, which `get(i)` gives and `put(i, point)` takes. `Radix` is 0
/// for an odd radix that is known only at run time. Its roots are `root_step` apart.
template <int Radix, class T, class Get, class Put>
TENON_INLINE void butterfly(Index radix, const T* roots, Index root_step, const Get& get,
                            const Put& put) {
  using Point = ComplexBatch<T>;
  const Point first = get(0);
  if constexpr (Radix == 2) {
    const Point second = get(1);
    put(0, first + second);
    put(1, first - second);
  } else if constexpr (Radix == 4) {
    const Point even_sum = first + get(2);
    const Point even_difference = first - get(2);
    const Point odd_sum = get(1) + get(3);
    const Point odd_difference = get(1) - get(3);
    put(0, even_sum + odd_sum);
    put(1, even_difference.minus_i_times(odd_difference));
    put(2, even_sum - odd_sum);
    put(3, even_difference.plus_i_times(odd_difference));
  } else {
    // Opposite points have conjugate roots, and so do opposite results.
    constexpr int room = (Radix == 0 ? largest_radix : Radix) / 2;
    Point sums[room];
    Point differences[room];
    Point total = first;
    count_to<Radix / 2>(radix / 2, [&](Index j) TENON_INLINE_LAMBDA {
      sums[j] = get(j + 1) + get(radix - 1 - j);
      differences[j] = get(j + 1) - get(radix - 1 - j);
      total = total + sums[j];
    });
    put(0, total);
    count_to<Radix / 2>(radix / 2, [&](Index k) TENON_INLINE_LAMBDA {
      Point even = first;
      Point odd{simd::broadcast(T{0}), simd::broadcast(T{0})};
      Index power = 0;
      count_to<Radix / 2>(radix / 2, [&](Index j) TENON_INLINE_LAMBDA {
        power += power + k + 1 < radix ? k + 1 : k + 1 - radix;
        even = even.plus_scaled(sums[j], roots[2 * power * root_step]);
        odd = odd.plus_scaled(differences[j], roots[2 * power * root_step + 1]);
      });
      put(k + 1, even.plus_i_times(odd));
      put(radix - 1 - k, even.minus_i_times(odd));
    });
  }
}

/// One pass over `length` points, after passes whose radices multiply to `done`.
template <int Radix, class T>
TENON_KERNEL void column_pass(Index any_radix, Index length, Index done, const T* roots,
                              const T* from, T* to) {
  using Point = ComplexBatch<T>;
  const Index radix = Radix == 0 ? any_radix : Radix;
  const Index gap = length / radix;
  const auto group = [&](Index start, auto turns) TENON_INLINE_LAMBDA {
    for (Index i = 0; i < done; ++i)
      butterfly<Radix>(
          radix, roots, gap,
          [&](Index j) TENON_INLINE_LAMBDA { return Point::load(from, start + i + j * gap); },
          [&](Index k, Point point) TENON_INLINE_LAMBDA {
            if (turns && k != 0) point = point * Point::broadcast(roots + 2 * start * k);
            point.store(to, start * radix + i + k * done);
          });
  };
  group(0, std::false_type{});
  for (Index start = done; start < gap; start += done) group(start, std::true_type{});
}

/// The radices of the passes over one length.
struct ColumnPasses {
  static constexpr int most = 32; // each but one divides a length below 2^49 by 3 or more
  Index length;
  int count = 0;
  std::uint8_t radices[most] = {};

  TENON_INLINE explicit ColumnPasses(Index points) : length(points) {
    for (; points > 1; points /= radices[count++])
      radices[count] = static_cast<std::uint8_t>(next_radix(points));
  }

  /// The passes go to and fro between `column` and `spare`. Returns the one that has the result.
  template <class T> const T* run(const T* roots, T* column, T* spare) const {
    keep_stores();
    Index done = 1;
    for (int number = 0; number < count; done *= radices[number++]) {
      const Index radix = radices[number];
      const auto pass = radix == 4   ? column_pass<4, T>
                        : radix == 2 ? column_pass<2, T>
                        : radix == 3 ? column_pass<3, T>
                        : radix == 5 ? column_pass<5, T>
                                     : column_pass<0, T>;
      pass(radix, length, done, roots, column, spare);
      std::swap(column, spare);
    }
    return column;
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
