// A transposed convolution, as ordinary ones. The outputs at equal positions modulo the stride, a
// phase, are an ordinary convolution of the input with some of the taps in reverse, so no
// multiplication by zero is done.
#pragma once

#include <numeric>

#include <tenon/kernels/conv/tuning.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// In its window, input `i` adds to the outputs `i * stride - pad + tap * dilation`.
struct TransposedConvSpec {
  ConvSpec whole;
  // Filled in by `tuned`.
  DType type = DType::f32;
  Index packed_size = 0;
  Index scratch_bytes = 0; ///< for each worker
};

constexpr Index phases_along(const SlidingAxis& axis) { return lesser(axis.stride, axis.output); }

/// An ordinary convolution, and where its operands start.
struct ConvPhase {
  ConvSpec spec;
  Index weight_offset = 0;
  Index out_offset = 0;
  Index residual_offset = 0;

  /// Replaces `axis` with that of the outputs `first`, `first + stride`, ...
  constexpr void narrow(SlidingAxis& axis, Index first) {
    keep_stores();
    const Index tap_step = axis.stride / std::gcd(axis.stride, axis.dilation);
    const Index lowest = greater_of<Index>(axis.size - tap_step, 0);
    Index last_tap = axis.size - 1;
    while (last_tap >= lowest && (first + axis.pad - last_tap * axis.dilation) % axis.stride != 0)
      --last_tap;
    const bool has_taps = last_tap >= lowest;
    if (has_taps) weight_offset += last_tap * axis.weight_step;
    else spec.in_channels = 0;
    out_offset += first * axis.out_step;
    residual_offset += first * axis.residual_step;
    axis = {.input = axis.input,
            .output = ceil_div(axis.output - first, axis.stride),
            .size = has_taps ? last_tap / tap_step + 1 : 1,
            .dilation = axis.dilation * tap_step / axis.stride,
            .pad = (last_tap * axis.dilation - first - axis.pad) / axis.stride,
            .in_step = axis.in_step,
            .out_step = axis.out_step * axis.stride,
            .residual_step = axis.residual_step * axis.stride,
            .weight_step = -tap_step * axis.weight_step};
  }
};

/// Phase `number`, counting with the width fastest. It is not yet tuned.
constexpr ConvPhase phase_of(const ConvSpec& whole, Index number) {
  const auto& [depth, height, width] = whole.window;
  ConvPhase phase{whole};
  phase.narrow(phase.spec.window.width, number % phases_along(width));
  phase.narrow(phase.spec.window.height, number / phases_along(width) % phases_along(height));
  phase.narrow(phase.spec.window.depth, number / phases_along(width) / phases_along(height));
  if (phase.spec.in_channels == 0) { // only the epilogue is left, which needs no groups
    phase.spec.out_channels *= phase.spec.groups;
    phase.spec.groups = 1;
  }
  return phase;
}

constexpr Index phase_count(const ConvSpec& whole) {
  const auto& [depth, height, width] = whole.window;
  return phases_along(depth) * phases_along(height) * phases_along(width);
}

/// Calls `body(phase, offset of its packed weights)` for each tuned phase.
template <class Body>
constexpr void for_each_phase(const TransposedConvSpec& spec, const Body& body) {
  keep_stores();
  Index packed = 0;
  for (Index number = 0; number < phase_count(spec.whole); ++number) {
    ConvPhase phase = phase_of(spec.whole, number);
    phase.spec = tuned(phase.spec, spec.type);
    body(phase, packed);
    packed += phase.spec.packed_size;
  }
}

constexpr TransposedConvSpec tuned(TransposedConvSpec spec, DType type) {
  spec.type = type;
  for_each_phase(spec, [&](const ConvPhase& phase, Index packed) {
    spec.packed_size = packed + phase.spec.packed_size;
    spec.scratch_bytes = greater_of(spec.scratch_bytes, phase.spec.scratch_bytes);
  });
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
