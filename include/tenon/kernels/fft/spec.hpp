// Fourier transforms of dense rows, and how a length is factored.
#pragma once

#include <bit>

#include <tenon/kernels/common/spec.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A pass takes time in proportion to its radix. Past this, Bluestein's method is quicker.
inline constexpr Index largest_radix = 61;

/// Up to this many complex points, a product with the transform's matrix is quicker.
inline constexpr Index most_multiplied_points = 32;

/// The radix of the next pass over `length` points, or 0 if its prime factors are too large.
constexpr Index next_radix(Index length) {
  keep_stores();
  if (length % 4 == 0) return 4;
  for (Index radix = 2; radix <= largest_radix; ++radix)
    if (length % radix == 0) return radix;
  return 0;
}

/// The rough time for each point of all the passes over `length` points, or -1 if there are none
/// that would do. An estimate; see bench/operators.py.
constexpr Index cost_of_passes(Index length) {
  keep_stores();
  constexpr Index per_pass = 4; // loading, turning and storing
  Index cost = 0;
  while (length > 1) {
    const Index radix = next_radix(length);
    if (radix == 0) return -1;
    cost += per_pass + (radix % 2 == 0 ? radix / 2 : radix);
    length /= radix;
  }
  return cost;
}

struct FftSpec {
  Index rows = 0;
  Index length = 0;
  bool is_real = false; ///< the signal is real, and the spectrum one-sided
  bool is_inverse = false;

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  /// The points that are transformed lie in a matrix of `height` rows of `width`. For Bluestein's
  /// method they are more than `points()`.
  Index width = 0;
  Index height = 0;

  /// A real signal of even length is taken for a complex one of half the length.
  constexpr bool is_halved() const { return is_real && length % 2 == 0; }
  constexpr Index points() const { return is_halved() ? length / 2 : length; }
  constexpr bool is_short() const { return points() <= most_multiplied_points; }
  constexpr Index size() const { return width * height; }
  constexpr bool uses_chirp() const { return size() != points(); }

  // These count real numbers.
  constexpr Index signal_size() const { return is_real ? length : 2 * length; }
  constexpr Index spectrum_size() const { return 2 * (is_real ? length / 2 + 1 : length); }
  constexpr Index in_size() const { return is_inverse ? spectrum_size() : signal_size(); }
  constexpr Index out_size() const { return is_inverse ? signal_size() : spectrum_size(); }
  constexpr Index lanes() const { return lanes_of(type); }
  constexpr Index matrix_size() const {
    return 2 * round_up(width, lanes()) * round_up(height, lanes());
  }
  constexpr Index column_size() const { return 2 * lanes() * greater_of(width, height); }
  constexpr Index row_size() const { return 2 * round_up(size() + 1, lanes()); }

  // Where each table starts. The twiddles are first.
  constexpr Index height_roots() const { return matrix_size(); }
  constexpr Index width_roots() const { return height_roots() + 2 * height; }
  constexpr Index mirror_factors() const { return width_roots() + 2 * width; }
  constexpr Index chirp() const { return mirror_factors() + (is_halved() ? 2 * points() + 2 : 0); }
  constexpr Index chirp_spectrum() const { return chirp() + (uses_chirp() ? 2 * points() : 0); }
  constexpr Index table_size() const { return chirp_spectrum() + (uses_chirp() ? 2 * size() : 0); }

  /// For each worker: a matrix, two columns and a row.
  constexpr Index scratch_bytes() const {
    return (matrix_size() + 2 * column_size() + row_size()) * size_of(type);
  }
  /// By the usual count, whatever the method.
  constexpr Index flops() const {
    return 5 * rows * points() * static_cast<Index>(std::bit_width(std::uint64_t(points())));
  }
};

/// A length with small factors that holds the circular convolution of two signals of `points`.
constexpr Index convolution_length(Index points) {
  const auto quarter = static_cast<Index>(std::bit_floor(std::uint64_t(2 * points - 1))) / 4;
  const Index quarters = ceil_div(2 * points - 1, quarter);
  return (quarters == 7 ? 8 : quarters) * quarter;
}

/// Chooses the matrix that leaves the fewest lanes idle, and of equal ones the squarest, whose
/// columns stay in L1 longest.
constexpr FftSpec tuned(FftSpec spec, DType type) {
  keep_stores();
  spec.type = type;
  if (spec.is_short()) return spec;
  const Index points = spec.points();
  const Index size = cost_of_passes(points) < 0 ? convolution_length(points) : points;
  const auto cost_of_columns = [&](Index count, Index length) {
    constexpr Index to_move = 8; // in and out of the column
    return ceil_div(count, spec.lanes()) * length * (cost_of_passes(length) + to_move);
  };
  Index least = 0;
  for (Index width = 1; width * width <= size; ++width) {
    if (size % width != 0) continue;
    const Index cost = cost_of_columns(width, size / width) + cost_of_columns(size / width, width);
    constexpr Index tolerance = 8; // a squarer matrix may cost an eighth more
    if (width > 1 && cost > least + least / tolerance) continue;
    least = width == 1 ? cost : lesser(least, cost);
    spec.width = width;
    spec.height = size / width;
  }
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
