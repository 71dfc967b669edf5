// Transposed convolution, as one ordinary convolution for each phase of transposed_spec.hpp.
//
// Layout: as in conv.hpp. The phases' packed weights lie end to end, and their outputs interleave.
// Loops: phase, and then that convolution's own.
#pragma once

#include <tenon/kernels/conv/conv.hpp>
#include <tenon/kernels/conv/transposed_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T>
void pack_conv_weights(const TransposedConvSpec& spec, const T* weights, T* packed) {
  for_each_phase(spec, [&](const ConvPhase& phase, Index offset) {
    pack_conv_weights(phase.spec, weights + phase.weight_offset, packed + offset);
  });
}

template <class T, class RoutinesOf>
void convolve_phases(const TransposedConvSpec& spec, const RoutinesOf& routines_of,
                     ProductOperands<T> operands, const Workers& workers) {
  operands = used_by(spec.whole.epilogue, operands);
  Index number = 0;
  for_each_phase(spec, [&](const ConvPhase& phase, Index packed) {
    routines_of(phase.spec, number++)
        .run(phase.spec,
             {operands.a, operands.b + packed, operands.out + phase.out_offset, operands.bias,
              offset_if_present(operands.residual, phase.residual_offset)},
             workers);
  });
}

constexpr ConvForm form_of_phase(const TransposedConvSpec& spec, Index number) {
  return form_of(tuned(phase_of(spec.whole, number).spec, spec.type));
}

template <class T> struct ListedRoutines {
  const ConvRoutines<T>* items;

  const ConvRoutines<T>& operator()(const ConvSpec& /*spec*/, Index number) const {
    return items[number];
  }
};

/// Those of a stride of 4 in two dimensions.
inline constexpr Index most_listed_phases = 16;

/// A fixed spec of a few phases instantiates only their routines.
template <class Holder>
concept HasFewPhases = is_fixed<Holder> && phase_count(Holder::value.whole) > 0 &&
                       phase_count(Holder::value.whole) <= most_listed_phases;

template <class T, class Holder>
void convolve_transposed(Holder holder, const ProductOperands<T>& operands,
                         const Workers& workers) {
  if constexpr (HasFewPhases<Holder>) {
    constexpr int count = phase_count(Holder::value.whole);
    ConvRoutines<T> routines[count];
    unroll<count>(
        [&](auto i) { routines[i] = conv_routines_as<T, form_of_phase(Holder::value, i)>(); });
    convolve_phases(holder.value, ListedRoutines<T>{routines}, operands, workers);
  } else {
    convolve_phases(
        holder.value, [](const ConvSpec& spec, Index) { return find_conv_routines<T>(spec); },
        operands, workers);
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
