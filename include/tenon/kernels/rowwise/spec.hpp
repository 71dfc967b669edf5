// Softmax, normalisation and argmax, which work on one line of each operand at a time.
#pragma once

#include <tenon/core/dtype.hpp>
#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/walk.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr int max_line_axes = 6;

/// Says where the lines start. Operand 0 is the output.
template <int Operands> struct Lines {
  bool fits = false; ///< false if too many axes remain once merged
  Index length = 0;
  Index tiles = 0;
  Walk<Operands, max_line_axes> walk;
};

/// `shape` and `strides` are those of the axes other than the line's.
template <int Operands>
constexpr Lines<Operands> lines_of(Index length, IntSpan shape, Span<IntSpan> strides) {
  Lines<Operands> lines{.fits = true, .length = length, .walk = {}};
  if (length == 0 || shape.contains(0)) return lines;
  lines.fits = arrange(lines.walk, shape, strides, 0);
  constexpr Index least_passes = 2; // over each line
  const Index lines_per_tile = ceil_div(elements_per_task / least_passes, length);
  lines.walk.cut(lines_per_tile, lines_per_tile);
  lines.tiles = lines.walk.count_tiles(false);
  return lines;
}

/// What a plan counts for each element: a comparison, a difference, an exponential, a sum and a
/// product.
inline constexpr Index softmax_flops = 5;

/// One for the mean, three for the variance, and three to centre, scale and shift.
inline constexpr Index norm_flops = 7;

/// Operands: the output and the input.
struct SoftmaxSpec : Lines<2> {
  bool logarithm = false;
};

/// Operands: the output, the input, the scale and the bias.
struct NormSpec : Lines<4> {
  double epsilon = 0;
  bool centres = true; ///< false for RMS normalisation, which has no bias either
};

/// The same across the channels of an NCHW value. The steps are between channels.
struct NchwNormSpec {
  Index pixels = 0;
  Index channels = 0;
  Index in_step = 0;
  Index out_step = 0;
  double epsilon = 0;
  bool centres = true; ///< false for RMS normalisation, which has no bias either
};

/// Operands: the output, with one element for each line, and the input.
struct ArgmaxSpec : Lines<2> {
  DType type = DType::f32; ///< float32, float64, int64 or uint64
  bool largest = true;
  bool prefers_last = false;
};

} // namespace tenon::inline TENON_ABI::detail
