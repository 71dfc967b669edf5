// The packed weights of Winograd's method.
//
// A panel starts with its taps, which the direct method needs. Unless the layer keeps only those, a
// matrix of channels by columns follows for each point, but for the four corners, which are taps.
//
// Loops of packing: group, panel, part of the input channels, vector of filters.
#pragma once

#include <tenon/kernels/conv/pack.hpp>
#include <tenon/kernels/conv/winograd/spec.hpp>
#include <tenon/kernels/conv/winograd/transforms.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr IndexRange panel_columns(const ConvSpec& spec, Index panel) {
  const Index width = spec.panels.width();
  return {panel * width, lesser((panel + 1) * width, spec.out_channels)};
}

/// The taps of one panel. They lie in blocks of channels, in which each tap has a matrix.
template <class T> struct PanelTaps {
  const T* first;
  Index block;
  Index stride; ///< between rows

  /// From `column` on, in the panel of `columns`, in the packed weights of one group.
  TENON_INLINE PanelTaps(const ConvSpec& spec, const T* packed, IndexRange columns, Index column)
      : first(packed + columns.first * spec.packed_rows() + column - columns.first),
        block(spec.tap_block()), stride(round_up(columns.size(), simd::lanes<T>)) {}

  /// Calls `body(channel, its first tap)`.
  template <class Body> TENON_INLINE void for_each_channel(Index channels, const Body& body) const {
    for (Index start = 0; start < channels; start += block)
      for (Index i = 0; i < lesser(block, channels - start); ++i)
        body(start + i, first + (start * winograd_taps + i) * stride);
  }

  TENON_INLINE Index tap_step() const { return block * stride; }
};

/// The row of a panel at which a point's matrix starts. The points count column after column.
template <int Tile> constexpr Index point_row(const ConvSpec& spec, Index point) {
  constexpr Index last = Tile + 1;
  constexpr Index last_column = last * (last + 1);
  if (point == 0) return 0;
  if (point == last) return 6 * spec.in_channels;
  if (point == last_column) return 2 * spec.in_channels;
  if (point == last_column + last) return 8 * spec.in_channels;
  const Index corners_before = point < last ? 1 : point < last_column ? 2 : 3;
  return winograd_taps * spec.in_channels + (point - corners_before) * spec.point_rows();
}

/// Writes the points of the filters whose first taps lie from `first` to `last`.
template <class T, int Tile>
TENON_KERNEL void transform_filters(T* first, const T* last, Index tap_step, Index point_step) {
  for (T* at = first; at != last; at += simd::lanes<T>) {
    Index offset = 0;
    transform_square<T, 3, Tile + 2>(
        [](const auto& taps, auto& points)
            TENON_INLINE_LAMBDA { WinogradLine<T, Tile>::filter(taps, points); },
        [&](int, int) TENON_INLINE_LAMBDA {
          const simd::Batch<T> value = simd::load(at + offset);
          offset = simd::opaque(offset + tap_step);
          return value;
        },
        [&](int y, int x, simd::Batch<T> value) TENON_INLINE_LAMBDA {
          if (y % (Tile + 1) == 0 && x % (Tile + 1) == 0) return;
          simd::store(at + offset, value);
          offset = simd::opaque(offset + point_step);
        });
  }
}

template <class T, int Tile>
void pack_winograd_points(const ConvSpec& spec, const T* weights, T* packed) {
  for_each_weight_panel(spec, weights, [&](const T* from, Index columns) {
    const Index stride = round_up(columns, simd::lanes<T>);
    const Index tap_step = spec.in_channels * stride;
    for_each_channel_part(spec, [&](IndexRange channels) {
      pack_taps(spec, from, columns, channels, packed, tap_step);
      transform_filters<T, Tile>(packed + channels.first * stride, packed + channels.last * stride,
                                 tap_step, spec.point_rows() * stride);
    });
    packed += spec.packed_rows() * stride;
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
