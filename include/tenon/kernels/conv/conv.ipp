// The packing and the routines of convolution, compiled once.
#pragma once

#include <tenon/kernels/conv/conv.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void pack_conv_weights(const ConvSpec&, const float*, float*);
template void pack_conv_weights(const ConvSpec&, const double*, double*);
template ConvRoutines<float> find_conv_routines<float>(const ConvSpec&);
template ConvRoutines<double> find_conv_routines<double>(const ConvSpec&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
