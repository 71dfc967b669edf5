// Convolution. Describe one in a `ConvSpec`, pass it through `tuned`, pack its weights, and give
// each worker `scratch_bytes`.
#pragma once

#include <tenon/kernels/conv/depthwise/depthwise.hpp>
#include <tenon/kernels/conv/small.hpp>
#include <tenon/kernels/conv/tuning.hpp>
#include <tenon/kernels/conv/winograd/winograd.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Writes `packed_size` elements.
template <class T> void pack_conv_weights(const ConvSpec& spec, const T* weights, T* packed) {
  if (spec.method == ConvMethod::direct) pack_direct_weights(spec, weights, packed);
  else if (spec.method == ConvMethod::depthwise) pack_depthwise_weights(spec, weights, packed);
  else pack_winograd_weights(spec, weights, packed);
}

template <class T> ConvRoutines<T> find_conv_routines(const ConvSpec& spec) {
  const TileRoutines<T> tiles = tile_routines_of<T>(Given{spec});
  if (spec.method == ConvMethod::direct) return {convolve_direct<T>, tiles};
  if (spec.method == ConvMethod::depthwise)
    return {convolve_depthwise<T>, tiles, find_depthwise_band<T>(spec)};
  if constexpr (can_keep_taps)
    if (spec.keeps_taps) return {convolve_winograd<T, 4, true>, tiles};
  return {spec.winograd_tile == 2 ? convolve_winograd<T, 2> : convolve_winograd<T, 4>, tiles};
}

template <class T, class Holder> ConvRoutines<T> conv_routines_of(Holder holder) {
  if constexpr (!is_fixed<Holder>) {
    return find_conv_routines<T>(holder.value);
  } else if constexpr (Holder::value.method == ConvMethod::depthwise) {
    constexpr int taps = depthwise_taps(Holder::value.window.width);
    constexpr int stride = taps == 1 ? 1 : Holder::value.window.width.stride;
    return {convolve_depthwise<T>,
            {.activate = activation_pass_of<T>(holder)},
            depthwise_band<T, taps, stride, grouping_of(Holder::value)>};
  } else if constexpr (Holder::value.method == ConvMethod::direct) {
    return {convolve_direct<T>, tile_routines_of<T>(holder)};
  } else {
    return {convolve_winograd<T, Holder::value.winograd_tile, Holder::value.keeps_taps>,
            tile_routines_of<T>(holder)};
  }
}

/// `operands.b` is what `pack_conv_weights` wrote.
template <class T, class Holder>
TENON_INLINE void convolve(Holder holder, const ProductOperands<T>& operands,
                           const Workers& workers) {
  if constexpr (is_small_conv<Holder>) convolve_small<T, Holder>(operands, workers.scratch);
  else conv_routines_of<T>(holder).run(holder.value, operands, workers);
}

#ifdef TENON_EXTERN_KERNELS
extern template void pack_conv_weights(const ConvSpec&, const float*, float*);
extern template void pack_conv_weights(const ConvSpec&, const double*, double*);
extern template ConvRoutines<float> find_conv_routines<float>(const ConvSpec&);
extern template ConvRoutines<double> find_conv_routines<double>(const ConvSpec&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
