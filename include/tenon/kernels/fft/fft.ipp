// Fourier transforms, compiled once.
#include <tenon/kernels/fft/fft.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void write_fft_tables(const FftSpec&, float*, std::byte*);
template void write_fft_tables(const FftSpec&, double*, std::byte*);
template void fft_rows(const FftSpec&, const float*, const float*, float*, const Workers&);
template void fft_rows(const FftSpec&, const double*, const double*, double*, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
