// Products of 32-bit and 64-bit integers, compiled once.
#include <tenon/kernels/gemm/wrapping.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void gemm_wrapping(const GemmSpec&, const ProductOperands<std::uint32_t>&, const Workers&);
template void gemm_wrapping(const GemmSpec&, const ProductOperands<std::uint64_t>&, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
