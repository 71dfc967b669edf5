// Winograd's products for layers with few tiles, whose time goes to fetching weights. The weights
// stay as taps, a quarter of the size of their points, and are transformed in registers.
//
// A panel is one vector wide. Its taps and the tiles' points both lie in blocks of a vector's
// worth of channels, so that every operand of a step is at a constant distance from one pointer.
//
// Loops: block of channels, column of points, channel, and, unrolled, point and tile.
#pragma once

#include <tenon/kernels/conv/pack.hpp>
#include <tenon/kernels/conv/winograd/spec.hpp>
#include <tenon/kernels/conv/winograd/transforms.hpp>
#include <tenon/kernels/gemm/tile.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T>
inline constexpr Index tap_block = Index{winograd_taps} * simd::lanes<T> * simd::lanes<T>;

template <class T> void pack_winograd_taps(const ConvSpec& spec, const T* weights, T* packed) {
  constexpr Index lanes = simd::lanes<T>;
  for_each_weight_panel(spec, weights, [&](const T* from, Index columns) {
    keep_stores();
    for (Index first = 0; first < spec.in_channels; first += lanes, packed += tap_block<T>) {
      const Index channels = lesser(lanes, spec.in_channels - first);
      if (channels < lanes) zero_run(packed, tap_block<T>); // the direct method takes whole blocks
      pack_taps(spec, from + first * spec.weight_in_step, columns, {0, channels}, packed,
                lanes * lanes);
    }
  });
}

/// The products of all the tiles with one panel.
template <class T> struct TapsProduct {
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr int side = 6;
  /// Between the points of one tile, and between its blocks of channels.
  static constexpr Index point_step = few_winograd_tiles * lanes;
  static constexpr Index block_step = point_step * side * side;

  const T* inputs; ///< with `WinogradLine::scale` applied
  const T* taps;
  T* products;
  Index product_stride;

  TENON_KERNEL void run(Index channels) {
    for (Index first = 0; first < channels; first += lanes) {
      unroll<side>([&](auto x) TENON_INLINE_LAMBDA {
        add_column<x>(lesser(lanes, channels - first), first == 0);
      });
      inputs += block_step;
      taps += tap_block<T>;
    }
  }

private:
  using Batch = simd::Batch<T>;
  using Line = WinogradLine<T, 4>;
  using Sums = RegisterTile<T, side, few_winograd_tiles>;

  /// Sums one block of channels for one column of points, and prefetches its share of a later
  /// block.
  template <int X> TENON_INLINE void add_column(Index count, bool starts) {
    constexpr std::uintptr_t block_bytes = tap_block<T> * sizeof(T);
    constexpr std::uintptr_t prefetch_step = block_bytes / side / lanes;
    std::uintptr_t prefetch = simd::address_of(taps) + 2 * block_bytes + X * block_bytes / side;
    Sums tile;
    tile.start(nullptr, 0);
    const T* input = inputs + X * side * point_step;
    for (const T *tap = taps, *end = tap + count * lanes; tap != end;
         tap = simd::opaque(tap + lanes), input = simd::opaque(input + 1)) {
      simd::prefetch_to_l2(prefetch);
      simd::prefetch_to_l2(prefetch + prefetch_step / 2);
      prefetch += prefetch_step;
      step<X>(tile, input, tap);
    }
    const auto sums_of = [&](int y) TENON_INLINE_LAMBDA {
      return products + (X * side + y) * product_stride;
    };
    if (!starts) tile.add_rows(sums_of, lanes);
    tile.store_rows(sums_of, lanes);
  }

  /// Only just fits in the registers, so each point is used as soon as it is made.
  template <int X> TENON_INLINE static void step(Sums& tile, const T* input, const T* tap) {
    Batch column[3];
    unroll<3>([&](auto y) TENON_INLINE_LAMBDA {
      Batch row[3];
      unroll<3>([&](auto x) TENON_INLINE_LAMBDA {
        row[x] = simd::load(tap + (y * 3 + x) * lanes * lanes);
      });
      Line::unscaled_filter(row, [&](int x, Batch point) TENON_INLINE_LAMBDA {
        if (x == X) column[y] = simd::in_register(point);
      });
    });
    Line::unscaled_filter(column, [&](int y, Batch point) TENON_INLINE_LAMBDA {
      unroll<few_winograd_tiles>([&](auto i) TENON_INLINE_LAMBDA {
        Batch& sum = tile.sums[y][i];
        sum = simd::in_register(simd::fma_scalar(input[y * point_step + i * lanes], point, sum));
      });
    });
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
