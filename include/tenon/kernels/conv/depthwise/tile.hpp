// The register tile of depthwise convolution: one vector of channels of neighbouring outputs.
//
// Layout: as in depthwise.hpp. Loops: line, vector of channels, run of taps, and, unrolled, input
// column and tap.
#pragma once

#include <tenon/kernels/conv/depthwise/spec.hpp>
#include <tenon/kernels/conv/routines.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Lines of outputs that have the same runs. The operands point at column zero of the first, and
/// the input at its image.
template <class T> struct DepthwiseBand {
  ProductOperands<T> operands;
  const DepthwiseRun* runs = nullptr; ///< those that are not wholly padding
  const DepthwiseRun* runs_end = nullptr;
  Index lines = 0;
  IndexRange columns;
  ClampBounds<T> bounds;
  ActivationPass<T> activate = nullptr;
};

/// What a tile must look out for.
enum class TileEdge : std::uint8_t {
  ends,     ///< padding under the outer half of its first and last windows
  anywhere, ///< padding under any column, and outputs beyond the band
  ragged,   ///< those, and a vector that the channels do not fill
};

/// `Taps` undilated taps `Stride` apart are applied at once; with a single tap, the window's own
/// stride and dilation are used.
template <class T, int Taps, int Stride, Grouping Groups, int Pixels, TileEdge Edge>
struct DepthwiseTile {
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr int columns = (Pixels - 1) * Stride + Taps;
  static constexpr bool is_ragged = simd::has_lane_masks || Edge == TileEdge::ragged;

  Batch sums[Pixels];
  Index count;    ///< of lanes
  Index pixels;   ///< that are stored
  unsigned reads; ///< a bit for each column that is not padding

  static constexpr bool may_be_padding(int column) {
    return Edge != TileEdge::ends || column < Taps / 2 || column >= columns - Taps / 2;
  }

  /// A bit for each column, from `x` on, that lies in the image.
  TENON_INLINE static unsigned columns_inside(const SlidingAxis& width, Index x) {
    const auto before = [&](Index bound) TENON_INLINE_LAMBDA {
      const Index distance = Taps == 1 ? ceil_div(bound - x, width.stride) : bound - x;
      return (1U << clamped<Index>(distance, 0, columns)) - 1;
    };
    return before(width.input) & ~before(0);
  }

  TENON_INLINE void add_run(const T* input, Index offset, Index step, const T* weights, Index group,
                            Index member) {
    const simd::LaneChoice<T> choose(group, member);
    Batch factors[Taps];
    TENON_UNROLLED
    for (int tap = 0; tap < Taps; ++tap)
      factors[tap] = simd::in_register(simd::load(weights + tap * lanes));
    TENON_UNROLLED
    for (int column = 0; column < columns; ++column, offset = simd::opaque(offset + step)) {
      if (!may_be_padding(column) || (simd::opaque(reads) >> column & 1U) != 0) [[likely]] {
        if constexpr (Groups == Grouping::vector)
          add_column(column, simd::broadcast((input + member)[offset]), factors);
        else if constexpr (Groups == Grouping::part_of_vector)
          add_column(column, choose(simd::load_up_to(input + offset, count)), factors);
        else
          add_column(column, simd::in_register(simd::load_up_to(input + offset, count)), factors);
      }
    }
  }

  TENON_INLINE void add_column(int column, Batch value, const Batch (&factors)[Taps]) {
    TENON_UNROLLED
    for (int tap = 0; tap < Taps; ++tap) {
      const int pixel = (column - tap) / Stride;
      if (column >= tap && (column - tap) % Stride == 0 && pixel < Pixels)
        sums[pixel] = simd::fma(value, factors[tap], sums[pixel]);
    }
  }

  /// Calls `body(sum, offset)` for each pixel that is stored.
  template <class Body> TENON_INLINE void each(Index offset, Index step, const Body& body) {
    TENON_UNROLLED
    for (int pixel = 0; pixel < Pixels; ++pixel, offset = simd::opaque(offset + step))
      if (Edge == TileEdge::ends || pixel < pixels) body(sums[pixel], offset);
  }

  TENON_INLINE void finish(const SlidingAxis& width, const ProductOperands<T>& line,
                           const ClampBounds<T>& bounds, Index channel) {
    if (const T* const residual = line.residual)
      each(channel, width.residual_step, [&](Batch& sum, Index offset) TENON_INLINE_LAMBDA {
        sum += simd::load_up_to(residual + offset, count);
      });
    if (bounds.active) {
      TENON_UNROLLED
      for (Batch& sum : sums) sum = bounds(sum);
    }
    T* const out = line.out;
    each(channel, width.out_step, [&](Batch& sum, Index offset) TENON_INLINE_LAMBDA {
      simd::store_up_to(out + offset, sum, count);
    });
  }

  /// Some channels of the band's outputs from column `x` on.
  TENON_KERNEL static void compute(const ConvSpec& spec, const DepthwiseBand<T>& band, Index x,
                                   IndexRange channels) {
    const auto& [depth, height, width] = spec.window;
    const Index step = (Taps == 1 ? width.stride : 1) * width.in_step;
    const Index panel = spec.depth() * lanes;
    DepthwiseTile tile;
    tile.pixels = lesser<Index>(band.columns.last - x, Pixels);
    tile.reads = columns_inside(width, width.start(x));
    ProductOperands<T> line = band.operands;
    for (Index y = 0; y < band.lines; ++y) {
      const Index origin = y * height.stride * height.in_step + x * width.stride * width.in_step;
      line.out = band.operands.out + y * height.out_step + x * width.out_step;
      line.residual = offset_if_present(band.operands.residual,
                                        y * height.residual_step + x * width.residual_step);
      const T* weights = line.b + channels.first * spec.depth();
      for (Index channel = channels.first; channel < channels.last;
           channel = simd::opaque(channel + lanes), weights += panel) {
        tile.count = is_ragged ? lesser(lanes, channels.last - channel) : lanes;
        const Batch start = line.bias == nullptr
                                ? simd::broadcast(T{0})
                                : simd::load_up_to(line.bias + channel, tile.count);
        TENON_UNROLLED
        for (Batch& sum : tile.sums) sum = start;
        for (const DepthwiseRun* run = band.runs; run != band.runs_end; ++run) {
          if constexpr (Taps == 1 && Edge != TileEdge::ends)
            tile.reads = columns_inside(width, x * width.stride + run->column);
          tile.add_run(line.a, origin + channel + run->input, step, weights + run->weights,
                       spec.in_channels, run->member);
        }
        tile.finish(width, line, band.bounds, channel);
      }
      if (band.activate != nullptr)
        band.activate(line.out + channels.first, tile.pixels, width.out_step, channels.size());
    }
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
