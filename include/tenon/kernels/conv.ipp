#pragma once

#include <tenon/kernels/conv.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ISA::detail {

template void pack_conv_weights(const ConvSpec&, const float*, float*);
template void pack_conv_weights(const ConvSpec&, const double*, double*);
template void convolve_given(const ConvSpec&, const ProductOperands<float>&, const Workers&);
template void convolve_given(const ConvSpec&, const ProductOperands<double>&, const Workers&);

} // namespace tenon::inline TENON_ISA::detail
#endif
