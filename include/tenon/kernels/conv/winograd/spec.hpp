// When Winograd's method pays, and how its scratch memory is laid out.
#pragma once

#include <tenon/kernels/conv/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr bool suits_winograd(const ConvSpec& spec) {
  const auto suits = [](const SlidingAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto& [depth, height, width] = spec.window;
  const bool is_flat = depth.size == 1 && depth.output == 1 && depth.input == 1 && depth.pad == 0;
  return spec.allows_winograd && spec.in_channel_step == 1 && spec.in_channels > 0 && is_flat &&
         suits(height) && suits(width);
}

inline constexpr int winograd_taps = 9;
/// The most outputs that are gathered for the direct method, where Winograd's is refused.
inline constexpr int direct_tile_rows = 64;

/// The scales of one group's channels and filters, and a flag; see winograd/scales.hpp.
constexpr Index winograd_scale_count(const ConvSpec& spec) {
  return round_up(spec.in_channels, spec.panels.lanes) + spec.panels.padded_columns() +
         spec.panels.lanes;
}

/// The most tiles of a layer whose weights stay as taps: each has six sums in registers.
inline constexpr int few_winograd_tiles = 4;
/// That kernel's sums take 24 registers, and only AVX-512 broadcasts an input without another.
inline constexpr bool can_keep_taps = simd::register_bytes == 64;

/// A tile's first output, and how many of its outputs lie within the image. Lists of these are
/// long, and are left uninitialised.
struct WinogradPlace {
  Index image;
  Index y;
  Index x;
  Index lines;
  Index pixels;
};

/// A convolution cut into square tiles. Each point of a transformed tile is one matrix product over
/// the channels, whose rows are the tiles.
struct WinogradLayout {
  Index tile = 0;
  Index points = 0;
  Index across = 0;
  Index down = 0;
  Index tiles = 0;    ///< in the whole batch
  Index channels = 0; ///< of the input, padded to whole vectors
  Index width = 0;    ///< of a panel
  Index lanes = 0;

  constexpr WinogradLayout(const ConvSpec& spec, Index side)
      : tile(side), points((side + 2) * (side + 2)),
        across(ceil_div(spec.window.width.output, side)),
        down(ceil_div(spec.window.height.output, side)), tiles(spec.batch * across * down),
        channels(round_up(spec.in_channels, spec.panels.lanes)), width(spec.panels.width()),
        lanes(spec.panels.lanes) {}

  constexpr WinogradPlace place_at(const ConvSpec& spec, Index image, Index y, Index x) const {
    return {image, y, x, lesser(tile, spec.window.height.output - y),
            lesser(tile, spec.window.width.output - x)};
  }

  constexpr WinogradPlace place_of(const ConvSpec& spec, Index number) const {
    return place_at(spec, number / across / down, number / across % down * tile,
                    number % across * tile);
  }

  /// An odd number of vectors keeps the points of one tile in different sets of the cache.
  constexpr Index point_stride(Index elements) const { return odd_multiple(elements, lanes); }

  // Scratch holds a pixel of zeros, a strip's transformed inputs, their products with one panel,
  // and the pixels of the tiles that wait for the direct method.
  constexpr Index input_stride(Index strip) const { return point_stride(strip * channels); }
  constexpr Index product_stride(Index strip) const { return point_stride(strip * width); }
  constexpr Index scratch_size(Index strip) const {
    const Index staged = lesser(direct_tile_rows / (tile * tile), strip) * channels;
    return channels + points * (input_stride(strip) + product_stride(strip) + staged);
  }

  /// Of the points alone, which are all that most calls read.
  constexpr Index packed_size(const ConvSpec& spec) const {
    return spec.groups * points * spec.point_rows() * spec.panels.padded_columns();
  }

  /// As many tiles as fit in L2, but enough to be worth a pass over the weights.
  constexpr Index strip(const ConvSpec& spec, Index bytes) const {
    // The points get three quarters of L2, or half of that beside weights that stay in a third of
    // it. These shares and the tiles that repay a pass are estimates; see bench/conv.cpp.
    constexpr Index room = l2_bytes * 3 / 4;
    constexpr Index room_for_weights = l2_bytes / 3;
    constexpr Index repaying = 32;
    const Index fitting = room / (points * (channels + width) * bytes);
    const bool weights_stay = packed_size(spec) * bytes <= room_for_weights;
    const Index limit = weights_stay ? clamped(fitting / 2, spec.panels.tile_rows(), repaying)
                                     : clamped(fitting, repaying, max_block_rows);
    return even_block(tiles, lesser(pinned_or(spec.pinned.strip, limit), max_block_rows));
  }
};

// Times are in vector multiply-adds. The constants below are estimates; bench/conv.cpp times the
// layers that they decide.

/// The rate at which weights arrive from beyond L2. One core of Intel's servers gets a third of the
/// bandwidth that one of AMD's does.
constexpr Index streamed_bytes_per_step(const ConvSpec& spec) {
  constexpr Index without_avx512 = 3;
  constexpr Index on_amd = 5;
  constexpr Index on_intel = 2;
  return simd::register_bytes < 64 ? without_avx512 : spec.is_for_amd ? on_amd : on_intel;
}

/// The time of the direct method, in the units and for the specs of `winograd_time`.
constexpr Index direct_time(const ConvSpec& spec, Index bytes) {
  const Index weights = spec.groups * spec.depth() * spec.panels.padded_columns() * bytes;
  return greater_of(spec.steps(), weights / streamed_bytes_per_step(spec));
}

/// The time of Winograd's method with tiles of 2 or 4 outputs a side, on elements of `bytes`. The
/// spec must pass `suits_winograd`, and have its panels.
///
///     spec.panels = choose_panels(spec.out_channels, DType::f32);
///     const bool is_faster = winograd_time(spec, 4, 4) < direct_time(spec, 4);
constexpr Index winograd_time(const ConvSpec& spec, Index tile, Index bytes) {
  constexpr Index transform_steps = 8; // for each point and vector, with its trip through the cache
  constexpr Index sum_steps = 4;       // to start and store a sum
  constexpr Index unhidden_part = 8;   // an eighth of the shorter of arithmetic and streaming shows
  const WinogradLayout layout(spec, tile);
  const Index out_vectors = ceil_div(spec.out_channels, layout.lanes);
  const Index points = spec.groups * layout.tiles * layout.points;
  const Index products = points * (spec.in_channels + sum_steps) * out_vectors;
  const Index transforms =
      points * (layout.channels / layout.lanes + out_vectors) * transform_steps;
  const Index streaming = layout.packed_size(spec) * bytes / streamed_bytes_per_step(spec);
  return transforms + greater_of(products, streaming) + lesser(products, streaming) / unhidden_part;
}

/// The direct method rounds less and has smaller weights, so it must be slower by a tenth.
constexpr bool winograd_wins(Index time, Index direct) {
  constexpr Index margin_part = 10;
  return time * (margin_part + 1) < direct * margin_part;
}

/// Whether to transform the weights in registers. Its loads make that the slower way for weights
/// that stay in the cache.
constexpr bool pays_to_keep_taps(const ConvSpec& spec, DType type) {
  const bool is_pinned = spec.pinned_winograd_tile != 0 || spec.pinned_vectors != 0;
  if (!can_keep_taps || is_pinned || !suits_winograd(spec)) return false;
  const bool overflow = WinogradLayout(spec, 2).packed_size(spec) * size_of(type) > l2_bytes;
  constexpr Index pixels_to_gain = 30; // about half of the 64 that its tiles always compute
  return overflow && WinogradLayout(spec, 4).tiles <= few_winograd_tiles &&
         spec.batch * spec.window.outputs() >= pixels_to_gain;
}

/// The side of the fastest tile, or zero if the direct method is as fast.
constexpr Index choose_winograd_tile(const ConvSpec& spec, DType type) {
  constexpr Index pixels_to_repay = 160; // transforming the weights on every call
  if (spec.keeps_taps) return 4;
  if (!suits_winograd(spec)) return 0;
  if (spec.is_repacked && spec.batch * spec.window.outputs() < pixels_to_repay) return 0;
  if (spec.pinned_winograd_tile != 0) return spec.pinned_winograd_tile;
  const Index small = winograd_time(spec, 2, size_of(type));
  const Index large = winograd_time(spec, 4, size_of(type));
  if (!winograd_wins(lesser(small, large), direct_time(spec, size_of(type)))) return 0;
  return large < small ? 4 : 2;
}

constexpr void tune_winograd(ConvSpec& spec, DType type) {
  const WinogradLayout layout(spec, spec.winograd_tile);
  spec.strip = spec.keeps_taps ? few_winograd_tiles : layout.strip(spec, size_of(type));
  spec.packed_size = spec.groups * (spec.packed_rows() * spec.panels.padded_columns() +
                                    winograd_scale_count(spec));
  spec.scratch_bytes = round_up(layout.scratch_size(spec.strip) * size_of(type), cache_line_bytes);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
