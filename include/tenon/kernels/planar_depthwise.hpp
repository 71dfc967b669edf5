// Depthwise convolution of planes, with vectors along their rows.
//
// The input is scratch memory that holds the rows of padding and may be read beyond its ends. What
// a vector reads to the left or right of its row is masked.
#pragma once

#include <tenon/core/simd_shuffle.hpp>
#include <tenon/kernels/sparse_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

constexpr bool has_planar_kernel(const SlidingAxis& height, const SlidingAxis& width) {
  return width.stride <= 2 && (height.stride == width.stride || height.output == 1);
}

/// The rows of the window that a tile takes at once, so that they share their loads.
constexpr int planar_taps(const SlidingAxis& height) {
  return height.dilation == 1 && (height.size == 3 || height.size == 5)
             ? static_cast<int>(height.size)
             : 1;
}

/// Some rows of one channel's result.
struct DepthwisePlane {
  const float* in; ///< the first row that they read
  const float* weights;
  float bias;
  float* out;
  Index rows;
};

template <int Taps, int Stride> class PlanarWindow {
public:
  /// If rows are narrower than a vector, it writes that much beyond the last.
  static void run(const PlanarDepthwise& spec, const DepthwisePlane& plane) {
    Index row = 0;
    for (; row + depthwise_tile_rows <= plane.rows; row += depthwise_tile_rows)
      band<depthwise_tile_rows>(spec, plane, row);
    for (; row + 3 <= plane.rows; row += 3) band<3>(spec, plane, row);
    for (; row < plane.rows; ++row) band<1>(spec, plane, row);
  }

private:
  static constexpr int lanes = simd::lanes<float>;
  using Batch = simd::Batch<float>;
  using Floats = simd::Raw<float>;
  using Words = simd::Raw<std::uint32_t, lanes>;
  using All = simd::LaneList<lanes>;

  /// The input that a lane holds. Shuffles are cheap within 128 bits, so with a stride the lanes
  /// are out of order until they are stored.
  static constexpr int source(int lane) {
    return Stride == 1 ? lane : lane % 4 / 2 * lanes + lane / 4 * 4 + lane % 2 * 2;
  }
  static constexpr int lane_of(int output) {
    int lane = 0;
    while (source(lane) != output * Stride) ++lane;
    return lane;
  }

  template <int... I> TENON_INLINE static Words sources(std::integer_sequence<int, I...> /*all*/) {
    return Words{source(I)...};
  }

  template <int... I>
  TENON_INLINE static Batch load(const float* from, Words mask,
                                 std::integer_sequence<int, I...> /*all*/) {
    Floats values = simd::to_raw(simd::load(from));
    if constexpr (Stride == 2)
      values =
          __builtin_shufflevector(values, simd::to_raw(simd::load(from + lanes)), source(I)...);
    return simd::from_raw<float>(
        __builtin_bit_cast(Floats, __builtin_bit_cast(Words, values) & mask));
  }

  template <int... I>
  TENON_INLINE static Batch in_order(Batch sums, std::integer_sequence<int, I...> /*all*/) {
    const Floats values = simd::to_raw(sums);
    return simd::from_raw<float>(__builtin_shufflevector(values, values, lane_of(I)...));
  }

  template <int Rows>
  TENON_INLINE static void band(const PlanarDepthwise& spec, const DepthwisePlane& plane,
                                Index row) {
    const Index width = spec.width.output;
    const Index last = greater_of<Index>(width - lanes, 0);
    const ClampBounds<float> clamp = ClampBounds<float>::of(spec.epilogue);
    for (Index next = 0; next < width; next += lanes) {
      const Index column = lesser(next, last);
      Batch sums[Rows];
      TENON_UNROLLED for (int r = 0; r < Rows; ++r) sums[r] = simd::broadcast(plane.bias);
      add_window(spec, plane, row, column, sums);
      if (clamp.active) {
        TENON_UNROLLED for (int r = 0; r < Rows; ++r) sums[r] = clamp(sums[r]);
      }
      float* const out = plane.out + row * width + column;
      TENON_UNROLLED for (int r = 0; r < Rows; ++r)
          simd::store(out + r * width, in_order(sums[r], All{}));
    }
  }

  template <int Rows>
  TENON_INLINE static void add_window(const PlanarDepthwise& spec, const DepthwisePlane& plane,
                                      Index row, Index column, Batch (&sums)[Rows]) {
    const SlidingAxis& height = spec.height;
    const SlidingAxis& width = spec.width;
    for (Index down = 0; down < (Taps == 1 ? height.size : 1); ++down) {
      const float* const top = plane.in + (row * Stride + down * height.dilation) * width.input;
      for (Index across = 0; across < width.size; ++across) {
        const Index left = column * Stride - width.pad + across * width.dilation;
        const Words positions = sources(All{}) + static_cast<std::uint32_t>(left);
        const auto mask =
            __builtin_bit_cast(Words, positions < static_cast<std::uint32_t>(width.input));
        Batch weights[Taps];
        TENON_UNROLLED for (int tap = 0; tap < Taps; ++tap) weights[tap] =
            simd::broadcast(plane.weights[(down + tap) * width.size + across]);
        add_column(top + left, width.input, mask, weights, sums);
      }
    }
  }

  template <int Rows>
  TENON_INLINE static void add_column(const float* in, Index pitch, Words mask,
                                      const Batch (&weights)[Taps], Batch (&sums)[Rows]) {
    TENON_UNROLLED for (int y = 0; y < (Rows - 1) * Stride + Taps; ++y) {
      const Batch values = load(in, mask, All{});
      in = simd::opaque(in + pitch);
      TENON_UNROLLED for (int tap = 0; tap < Taps; ++tap) {
        const int r = (y - tap) / Stride;
        if (y >= tap && (y - tap) % Stride == 0 && r < Rows)
          sums[r] = simd::fma(weights[tap], values, sums[r]);
      }
    }
  }
};

using PlaneWindow = void (*)(const PlanarDepthwise&, const DepthwisePlane&);

template <int Stride> PlaneWindow find_plane_window(int taps) {
  if (taps == 3) return PlanarWindow<3, Stride>::run;
  return taps == 5 ? PlanarWindow<5, Stride>::run : PlanarWindow<1, Stride>::run;
}

} // namespace tenon::inline TENON_ISA::detail
