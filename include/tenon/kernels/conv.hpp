// Convolution. Describe one in a `ConvSpec`, pass it through `tuned`, pack its weights, and give
// each worker `scratch_bytes`.
#pragma once

#include <tenon/kernels/conv_direct.hpp>
#include <tenon/kernels/depthwise.hpp>
#include <tenon/kernels/winograd.hpp>

namespace tenon::inline TENON_ISA::detail {

/// `spec` with its method, blocks and sizes chosen. `type` is float32 or float64.
constexpr ConvSpec tuned(ConvSpec spec, DType type) {
  spec.panels = choose_panels(spec.out_channels, type);
  if (spec.groups > 1 && spec.in_channels == 1 && spec.out_channels == 1 &&
      spec.in_channel_step == 1) {
    spec.method = ConvMethod::depthwise;
    tune_depthwise(spec, type);
    return spec;
  }
  spec.winograd_tile = choose_winograd_tile(spec, type);
  spec.method = spec.winograd_tile == 0 ? ConvMethod::direct : ConvMethod::winograd;
  if (spec.method == ConvMethod::direct) tune_direct(spec, type);
  else tune_winograd(spec, type);
  return spec;
}

/// Writes `packed_size` elements.
template <class T> void pack_conv_weights(const ConvSpec& spec, const T* weights, T* packed) {
  if (spec.method == ConvMethod::direct) pack_direct_weights(spec, weights, packed);
  else if (spec.method == ConvMethod::depthwise) pack_depthwise_weights(spec, weights, packed);
  else if (spec.winograd_tile == 2) pack_winograd_weights<T, 2>(spec, weights, packed);
  else pack_winograd_weights<T, 4>(spec, weights, packed);
}

template <class T>
void convolve_given(const ConvSpec& spec, const ProductOperands<T>& operands,
                    const Workers& workers) {
  if (spec.method == ConvMethod::depthwise)
    return convolve_depthwise(spec, depthwise_routines_of<T>(Given{spec}), operands, workers);
  const TileRoutines<T> routines = tile_routines_of<T>(Given{spec});
  if (spec.method == ConvMethod::direct) convolve_direct(spec, routines, operands, workers);
  else if (spec.winograd_tile == 2) convolve_winograd<T, 2>(spec, routines, operands, workers);
  else convolve_winograd<T, 4>(spec, routines, operands, workers);
}

/// `operands.b` is what `pack_conv_weights` wrote.
template <class T, class Holder>
void convolve(Holder holder, ProductOperands<T> operands, const Workers& workers) {
  const ConvSpec& spec = holder.value;
  if (spec.is_empty()) return;
  operands = used_by(spec.epilogue, operands);
  if constexpr (!is_fixed<Holder>) convolve_given(spec, operands, workers);
  else if constexpr (Holder::value.method == ConvMethod::depthwise)
    convolve_depthwise(spec, depthwise_routines_of<T>(holder), operands, workers);
  else if constexpr (Holder::value.method == ConvMethod::direct)
    convolve_direct(spec, tile_routines_of<T>(holder), operands, workers);
  else
    convolve_winograd<T, Holder::value.winograd_tile>(spec, tile_routines_of<T>(holder), operands,
                                                      workers);
}

#ifdef TENON_SEPARATE_COMPILATION
extern template void pack_conv_weights(const ConvSpec&, const float*, float*);
extern template void pack_conv_weights(const ConvSpec&, const double*, double*);
extern template void convolve_given(const ConvSpec&, const ProductOperands<float>&, const Workers&);
extern template void convolve_given(const ConvSpec&, const ProductOperands<double>&,
                                    const Workers&);
#endif

} // namespace tenon::inline TENON_ISA::detail
