// The paired product, compiled once.
#pragma once

#include <tenon/kernels/paired.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ISA::detail {

template void pack_paired_weights(const PairedSpec&, const float*, float*);
template void multiply_paired(const PairedSpec&, const ProductOperands<float>&,
                              ActivationPass<float>, const Workers&);

} // namespace tenon::inline TENON_ISA::detail
#endif
