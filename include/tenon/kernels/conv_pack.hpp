// Copies a convolution's weights, with any strides, into panels.
#pragma once

#include <tenon/kernels/conv_spec.hpp>
#include <tenon/kernels/pack_panels.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Calls `body(first weight, columns)` for each panel of each group.
template <class T, class Body>
void for_each_weight_panel(const ConvSpec& spec, const T* weights, const Body& body) {
  const Index width = spec.panels.width();
  for (Index group = 0; group < spec.groups; ++group)
    for (Index column = 0; column < spec.out_channels; column += width)
      body(weights + group * spec.weight_group_step + column * spec.weight_out_step,
           lesser(width, spec.out_channels - column));
}

/// 1 if the taps of a filter are contiguous, -1 if they are so backward, and otherwise 0.
constexpr Index tap_direction(const SlidingWindow& window) {
  const Index direction = window.weight_offset(window.taps() - 1) < 0 ? -1 : 1;
  for (Index tap = 1; tap < window.taps(); ++tap)
    if (window.weight_offset(tap) != direction * tap) return 0;
  return direction;
}

/// Writes one panel, whose rows go through the input channels, tap after tap.
template <class T> void pack_taps(const ConvSpec& spec, const T* from, Index columns, T* to) {
  const Index taps = spec.window.taps();
  const Index stride = round_up(columns, simd::lanes<T>);
  const Index matrix = spec.in_channels * stride;
  const Index direction = tap_direction(spec.window);
  if (direction == 0 || 4 * taps <= simd::lanes<T> || taps == 1) {
    for (Index tap = 0; tap < taps; ++tap)
      pack_rows<T>({from + spec.window.weight_offset(tap), spec.in_channels, columns,
                    spec.weight_in_step, spec.weight_out_step},
                   to + tap * matrix, stride);
    return;
  }
  // Contiguous taps can be transposed in registers.
  const Index lowest = direction < 0 ? taps - 1 : 0;
  for (Index channel = 0; channel < spec.in_channels; ++channel)
    pack_rows<T>(
        {from + channel * spec.weight_in_step - lowest, taps, columns, 1, spec.weight_out_step},
        to + channel * stride + lowest * matrix, direction * matrix);
}

} // namespace tenon::inline TENON_ISA::detail
