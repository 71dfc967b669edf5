// Convolution. Describe one in a `ConvSpec`, pass it through `tuned`, pack its weights, and give
// each worker `scratch_bytes`.
//
// Layout: NHWC, but that the direct method also reads NCHW; the weights are packed. The loops are
// those of the method: direct.hpp, short_line.hpp, depthwise/depthwise.hpp, winograd/winograd.hpp
// or small.hpp.
#pragma once

#include <tenon/kernels/conv/depthwise/depthwise.hpp>
#include <tenon/kernels/conv/short_line.hpp>
#include <tenon/kernels/conv/small.hpp>
#include <tenon/kernels/conv/tuning.hpp>
#include <tenon/kernels/conv/winograd/winograd.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Writes `packed_size` elements.
template <class T> void pack_conv_weights(const ConvSpec& spec, const T* weights, T* packed) {
  if (spec.method == ConvMethod::direct) pack_direct_weights(spec, weights, packed);
  else if (spec.method == ConvMethod::depthwise) pack_depthwise_weights(spec, weights, packed);
  else if (spec.keeps_taps) pack_winograd_weights<T, 4, true>(spec, weights, packed);
  else if (spec.winograd_tile == 2) pack_winograd_weights<T, 2>(spec, weights, packed);
  else pack_winograd_weights<T, 4>(spec, weights, packed);
}

/// The same for a spec whose form is known during compilation.
template <ConvForm Form, class T>
void pack_conv_weights_as(const ConvSpec& spec, const T* weights, T* packed) {
  if constexpr (Form.method == ConvMethod::direct) pack_direct_weights(spec, weights, packed);
  else if constexpr (Form.method == ConvMethod::depthwise)
    pack_depthwise_weights(spec, weights, packed);
  else pack_winograd_weights<T, Form.winograd_tile, Form.keeps_taps>(spec, weights, packed);
}

template <class T> ConvRoutines<T> find_conv_routines(const ConvSpec& spec) {
  if constexpr (std::is_same_v<T, float>)
    if (is_short_line(spec))
      return {convolve_short_line<T>, {.activate = activation_pass_of<T>(Given{spec})}};
  const TileRoutines<T> tiles = tile_routines_of<T>(Given{spec});
  if (spec.method == ConvMethod::direct) return {convolve_direct<T>, tiles};
  if (spec.method == ConvMethod::depthwise)
    return {convolve_depthwise<T>, tiles, find_depthwise_band<T>(spec)};
  if constexpr (can_keep_taps)
    if (spec.keeps_taps) return {convolve_winograd<T, 4, true>, tiles};
  return {spec.winograd_tile == 2 ? convolve_winograd<T, 2> : convolve_winograd<T, 4>, tiles};
}

/// A fixed holder of as much of a spec as chooses the tiles and the activation.
template <ConvForm Form> struct TilesOfForm {
  static constexpr ConvSpec value{
      .epilogue = {.activation = Form.activation},
      .panels = {.columns = Form.last_vectors, .vectors = Form.vectors}};
};

/// `find_conv_routines` for a form that is known during compilation.
template <class T, ConvForm Form> ConvRoutines<T> conv_routines_as() {
  constexpr TilesOfForm<Form> tiles;
  if constexpr (Form.method == ConvMethod::depthwise)
    return {convolve_depthwise<T>,
            {.activate = activation_pass_of<T>(tiles)},
            depthwise_band<T, Form.taps, Form.stride, Form.grouping, Form.is_ragged>};
  else if constexpr (Form.is_short_line)
    return {convolve_short_line<T>, {.activate = activation_pass_of<T>(tiles)}};
  else if constexpr (Form.method == ConvMethod::direct)
    return {convolve_direct<T>, tile_routines_of<T>(tiles)};
  else
    return {convolve_winograd<T, Form.winograd_tile, Form.keeps_taps>, tile_routines_of<T>(tiles)};
}

/// `operands.b` is what `pack_conv_weights` wrote.
template <class T, class Holder>
TENON_INLINE void convolve([[maybe_unused]] Holder holder, const ProductOperands<T>& operands,
                           const Workers& workers) {
  if constexpr (!is_fixed<Holder>)
    find_conv_routines<T>(holder.value).run(holder.value, operands, workers);
  else if constexpr (is_small_conv<Holder>) convolve_small<T, Holder>(operands, workers.scratch);
  else conv_routines_as<T, form_of(Holder::value)>().run(Holder::value, operands, workers);
}

#ifdef TENON_EXTERN_KERNELS
extern template void pack_conv_weights(const ConvSpec&, const float*, float*);
extern template void pack_conv_weights(const ConvSpec&, const double*, double*);
extern template ConvRoutines<float> find_conv_routines<float>(const ConvSpec&);
extern template ConvRoutines<double> find_conv_routines<double>(const ConvSpec&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
