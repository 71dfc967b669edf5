// Chooses a convolution's method.
#pragma once

#include <tenon/kernels/conv/depthwise/spec.hpp>
#include <tenon/kernels/conv/direct_spec.hpp>
#include <tenon/kernels/conv/winograd/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `spec` with its method, blocks and sizes chosen. `type` is float32 or float64.
constexpr ConvSpec tuned(ConvSpec spec, DType type) {
  spec.type = type;
  spec.panels = choose_panels(spec.out_channels, type, spec.pinned_vectors);
  if (spec.is_depthwise() || has_groups_within_vectors(spec, lanes_of(type))) {
    spec.method = ConvMethod::depthwise;
    tune_depthwise(spec, type);
    return spec;
  }
  spec.keeps_taps = pays_to_keep_taps(spec, type);
  if (spec.keeps_taps) spec.panels.vectors = 1;
  spec.winograd_tile = choose_winograd_tile(spec, type);
  spec.method = spec.winograd_tile == 0 ? ConvMethod::direct : ConvMethod::winograd;
  if (spec.method == ConvMethod::direct) tune_direct(spec, type);
  else tune_winograd(spec, type);
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
