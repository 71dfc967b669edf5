// Depthwise convolution in NCHW, with vectors along the rows.
//
// The input is scratch memory that holds the rows of padding and may be read beyond its ends. What
// a vector reads to the left or right of its row is masked.
//
// Loops: band of rows, vector of columns, channel, column of the window, and, unrolled, input row
// and tap.
#pragma once

#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/simd/halve.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The rows of the window that a tile takes at once, so that they share their loads.
constexpr int nchw_taps(const NchwDepthwise& window) {
  if (window.height.dilation != 1) return 1;
  return window.height.size == 5 ? 5 : window.height.size == 3 && window.width.size == 3 ? 3 : 1;
}

/// Some rows of one channel's result.
struct DepthwiseChannel {
  const float* in; ///< the first row that they read
  const float* weights;
  float bias;
  float* out;
};

template <int Taps, int Stride> class NchwWindow {
public:
  /// If rows are narrower than a vector, it writes that much beyond the last.
  static void run(const NchwDepthwise& spec, Span<DepthwiseChannel> channels, Index rows) {
    keep_stores();
    Index row = 0;
    for (; row + depthwise_tile_rows <= rows; row += depthwise_tile_rows)
      band<depthwise_tile_rows>(spec, channels, row);
    for (; row + 3 <= rows; row += 3) band<3>(spec, channels, row);
    for (; row < rows; ++row) band<1>(spec, channels, row);
  }

private:
  static constexpr int lanes = simd::lanes<float>;
  using Batch = simd::Batch<float>;
  using Floats = simd::Raw<float>;
  using Words = simd::Raw<std::uint32_t, lanes>;
  using All = simd::LaneList<lanes>;

  /// The input that each lane holds. With a stride they are out of order until they are stored.
  template <int... I> TENON_INLINE static Words sources(std::integer_sequence<int, I...> /*all*/) {
    return Words{(Stride == 1 ? I : Halving<float>::source(I))...};
  }

  /// Which lanes of the vector at `left` are inside the row.
  TENON_INLINE static Words mask_at(Index left, Index width) {
    const Words positions = sources(All{}) + static_cast<std::uint32_t>(left);
    return __builtin_bit_cast(Words, positions < static_cast<std::uint32_t>(width));
  }

  /// All the channels take a column of vectors in turn, so that they share its masks.
  template <int Rows>
  TENON_KERNEL static void band(const NchwDepthwise& spec, Span<DepthwiseChannel> channels,
                                Index row) {
    const SlidingAxis height = spec.height;
    const SlidingAxis width = spec.width;
    const Index last = greater_of<Index>(width.output - lanes, 0);
    const ClampBounds<float> clamp = ClampBounds<float>::of(spec.epilogue);

    for (Index next = 0; next < width.output; next += lanes) {
      const Index column = lesser(next, last);

      for (const DepthwiseChannel& channel : channels) {

        Batch sums[Rows];
        TENON_UNROLLED for (int r = 0; r < Rows; ++r) sums[r] = simd::broadcast(channel.bias);
        add_window(height, width, channel, row, width.start(column), sums);
        if (clamp.active) {
          TENON_UNROLLED for (int r = 0; r < Rows; ++r) sums[r] = clamp(sums[r]);
        }
        float* const out = channel.out + row * width.output + column;
        TENON_UNROLLED for (int r = 0; r < Rows; ++r) simd::store(
            out + r * width.output, Stride == 1 ? sums[r] : Halving<float>::in_order(sums[r]));
      }
    }
  }

  template <int Rows>
  TENON_INLINE static void add_window(const SlidingAxis& height, const SlidingAxis& width,
                                      const DepthwiseChannel& channel, Index row, Index left,
                                      Batch (&sums)[Rows]) {
    const Index columns = Taps == 3 ? 3 : width.size;
    const auto add = [&](Index down, Index across) TENON_INLINE_LAMBDA {
      const Index from = left + across * width.dilation;
      const float* const in =
          channel.in + (row * Stride + down * height.dilation) * width.input + from;
      Batch weights[Taps];
      TENON_UNROLLED for (int tap = 0; tap < Taps; ++tap) weights[tap] =
          simd::broadcast(channel.weights[(down + tap) * columns + across]);
      if (from >= 0 && from + Index{lanes - 1} * Stride < width.input)
        add_column<false>(in, width.input, Words{}, weights, sums);
      else add_column<true>(in, width.input, mask_at(from, width.input), weights, sums);
    };
    if constexpr (Taps == 3) {
      TENON_UNROLLED for (int across = 0; across < 3; ++across) add(0, across);
    } else {
      for (Index down = 0; down < (Taps == 1 ? height.size : 1); ++down)
        for (Index across = 0; across < columns; ++across) add(down, across);
    }
  }

  template <bool IsMasked, int Rows>
  TENON_INLINE static void add_column(const float* in, Index pitch, Words mask,
                                      const Batch (&weights)[Taps], Batch (&sums)[Rows]) {
    TENON_UNROLLED for (int y = 0; y < (Rows - 1) * Stride + Taps; ++y) {
      Floats loaded = simd::to_raw(Stride == 1 ? simd::load(in) : Halving<float>::pick<0>(in));
      in = simd::opaque(in + pitch);
      if constexpr (IsMasked)
        loaded = __builtin_bit_cast(Floats, __builtin_bit_cast(Words, loaded) & mask);
      const Batch values = simd::in_register(simd::from_raw<float>(loaded));
      TENON_UNROLLED for (int tap = 0; tap < Taps; ++tap) {
        const int r = (y - tap) / Stride;
        if (y >= tap && (y - tap) % Stride == 0 && r < Rows)
          sums[r] = simd::fma(weights[tap], values, sums[r]);
      }
    }
  }
};

using WindowFunction = void (*)(const NchwDepthwise&, Span<DepthwiseChannel>, Index rows);

template <int Stride> WindowFunction find_nchw_window(int taps) {
  if (taps == 3) return NchwWindow<3, Stride>::run;
  return taps == 5 ? NchwWindow<5, Stride>::run : NchwWindow<1, Stride>::run;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
