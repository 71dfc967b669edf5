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

/// All that the code of a tuned convolution depends on. A declared model instantiates each form
/// once, however many layers have it, and only the loops that its forms need.
struct ConvForm {
  DType type = DType::f32;
  ConvMethod method = ConvMethod::direct;
  Function activation = Function::none; ///< unless it is a clamp, which all code can do
  // For the direct method and Winograd's.
  Index vectors = 1;
  Index last_vectors = 1;
  Index winograd_tile = 0;
  bool keeps_taps = false;
  bool is_short_line = false;
  // For the depthwise method.
  int taps = 1;
  Index stride = 1;
  Grouping grouping = Grouping::one;
  bool is_ragged = false; ///< the channels do not fill their last vector

  /// The part that packing the weights depends on.
  constexpr ConvForm for_packing() const {
    return {
        .type = type, .method = method, .winograd_tile = winograd_tile, .keeps_taps = keeps_taps};
  }
};

constexpr ConvForm form_of(const ConvSpec& spec) {
  ConvForm form{.type = spec.type,
                .method = spec.method,
                .activation = spec.epilogue.clamps() ? Function::none : spec.epilogue.activation,
                .vectors = spec.panels.vectors,
                .last_vectors = spec.panels.last_vectors(),
                .winograd_tile = spec.winograd_tile,
                .keeps_taps = spec.keeps_taps,
                .is_short_line = is_short_line(spec)};
  if (spec.method != ConvMethod::depthwise) return form;
  form.taps = depthwise_taps(spec.window.width);
  form.stride = form.taps == 1 ? 1 : spec.window.width.stride;
  form.grouping = grouping_of(spec);
  form.is_ragged = spec.panels.columns % spec.panels.lanes != 0;
  return form;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
