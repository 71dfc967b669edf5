// Reads a square of pixels, which may hang over the edge of its image, into Winograd's points.
//
// Layout: NHWC in, and [point][channel] out. Loops: vector of channels, and the unrolled square.
#pragma once

#include <limits>

#include <tenon/kernels/conv/winograd/spec.hpp>
#include <tenon/kernels/conv/winograd/transforms.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Where a square lies along one axis of an image.
struct SquareAxis {
  Index start = 0; ///< may be negative
  Index extent = 0;
  Index step = 0;
};

template <class T, int Side, int Points = Side> class PixelSquare {
public:
  /// `zeros` is a pixel that stands for those outside the image.
  TENON_INLINE PixelSquare(const T* image, SquareAxis down, SquareAxis across, const T* zeros) {
    for (int i = 0; i < Side; ++i) {
      const Index y = down.start + i;
      const Index line_width = y >= 0 && y < down.extent ? across.extent : 0;
      unroll<Side>([&](auto j) TENON_INLINE_LAMBDA {
        const Index x = across.start + j;
        const bool is_inside =
            static_cast<std::uint64_t>(x) < static_cast<std::uint64_t>(line_width);
        pixels_[i][j] = is_inside ? image + y * down.step + x * across.step : zeros;
      });
    }
  }

  TENON_INLINE const T* pixel(int y, int x) const { return pixels_[y][x]; }

  /// Applies `line` along both axes. The points of `channels`, padded to whole vectors, go to `to`
  /// column after column, `stride` apart, and those of the next vector of channels `vector_step`
  /// on.
  template <class Line>
  TENON_INLINE void transform(const Line& line, IndexRange channels, T* to, Index stride,
                              Index vector_step = simd::lanes<T>) const {
    for (Index channel = channels.first; channel < channels.last;
         channel += simd::lanes<T>, to += vector_step) {
      const Index count = lesser<Index>(simd::lanes<T>, channels.last - channel);
      Index offset = 0;
      transform_square<T, Side, Points>(
          line,
          [&](int y, int x)
              TENON_INLINE_LAMBDA { return simd::load_up_to(pixels_[y][x] + channel, count); },
          [&](int, int, simd::Batch<T> value) TENON_INLINE_LAMBDA {
            simd::store(to + offset, value);
            offset = simd::opaque(offset + stride);
          });
    }
  }

private:
  const T* pixels_[Side][Side];
};

/// Whether the numbers whose bits were joined in `bits` have at most `Digits` significant ones, as
/// small whole numbers and their multiples by a power of two do.
template <int Digits, class T> TENON_INLINE bool are_short(simd::Batch<T> bits) {
  const simd::Batch<T> one(T{1});
  const simd::Batch<T> last_bits(1 +
                                 (T{2} / (Index{1} << Digits) - std::numeric_limits<T>::epsilon()));
  return simd::all_of(((bits | one) & last_bits) == one);
}

/// The inputs of the tile at `place`.
template <int Side, class T>
TENON_INLINE PixelSquare<T, Side> input_square(const ConvSpec& spec, const T* input,
                                               const WinogradPlace& place, const T* zeros) {
  const auto& [depth, height, width] = spec.window;
  return {input + place.image * spec.in_batch_step,
          {height.start(place.y), height.input, height.in_step},
          {width.start(place.x), width.input, width.in_step},
          zeros};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
