#pragma once

#include <tenon/kernels/gemm/narrow.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void pack_narrow_weights(const NarrowGemmSpec&, const NarrowWeights&, std::byte*);
template void multiply_narrow(Given<NarrowGemmSpec>, const NarrowOperands&, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
