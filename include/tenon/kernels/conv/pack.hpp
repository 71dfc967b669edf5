// Copies a convolution's weights, with any strides, into panels.
//
// Layout: a panel is [tap][input channel][column], with its columns padded to whole vectors. Loops:
// group, panel, part of the input channels, tap.
#pragma once

#include <tenon/kernels/conv/spec.hpp>
#include <tenon/kernels/gemm/pack_panels.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Calls `body(first weight, columns)` for each panel of each group.
template <class T, class Body>
void for_each_weight_panel(const ConvSpec& spec, const T* weights, const Body& body) {
  keep_stores();
  const Index width = spec.panels.width();
  for (Index group = 0; group < spec.groups; ++group)
    for (Index column = 0; column < spec.out_channels; column += width)
      body(weights + group * spec.weight_group_step + column * spec.weight_out_step,
           lesser(width, spec.out_channels - column));
}

/// 1 if the taps of a filter are contiguous, -1 if they are so backward, and otherwise 0.
constexpr Index tap_direction(const SlidingWindow& window) {
  keep_stores();
  const Index direction = window.weight_offset(window.taps() - 1) < 0 ? -1 : 1;
  for (Index tap = 1; tap < window.taps(); ++tap)
    if (window.weight_offset(tap) != direction * tap) return 0;
  return direction;
}

/// Writes the rows of `channels` of one panel, in which each tap has a matrix, `matrix` apart.
template <class T>
void pack_taps(const ConvSpec& spec, const T* from, Index columns, IndexRange channels, T* to,
               Index matrix) {
  keep_stores();
  const Index taps = spec.window.taps();
  const Index stride = round_up(columns, simd::lanes<T>);
  const Index direction = tap_direction(spec.window);
  const bool are_joined = spec.weight_in_step == taps;
  from += channels.first * spec.weight_in_step;
  to += channels.first * stride;
  if (direction == 0 || taps == 1 || (4 * taps <= simd::lanes<T> && !are_joined)) {
    for (Index tap = 0; tap < taps; ++tap)
      pack_rows<T>({from + spec.window.weight_offset(tap), channels.size(), columns,
                    spec.weight_in_step, spec.weight_out_step},
                   to + tap * matrix, stride);
    return;
  }
  // Contiguous taps can be transposed in registers, with those of the next channels if they follow.
  const Index lowest = direction < 0 ? taps - 1 : 0;
  const Index together = are_joined ? channels.size() : 1;
  for (Index channel = 0; channel < channels.size(); channel += together)
    pack_contiguous_columns<T>(
        {from + channel * spec.weight_in_step - lowest, together * taps, columns, 1,
         spec.weight_out_step},
        {to + channel * stride + lowest * matrix, direction * matrix, taps, stride},
        channels.size() * spec.weight_in_step);
}

/// Calls `body(channels)` for parts of the input channels whose packed taps fit L1.
template <class Body> void for_each_channel_part(const ConvSpec& spec, const Body& body) {
  keep_stores();
  const Index size = spec.window.taps() == 1 ? spec.in_channels : pack_band;
  for (Index first = 0; first < spec.in_channels; first += size)
    body(IndexRange{first, lesser(first + size, spec.in_channels)});
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
