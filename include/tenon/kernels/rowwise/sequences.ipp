// Running totals and the best of each row, compiled once.
#include <tenon/kernels/rowwise/cumsum.hpp>
#include <tenon/kernels/rowwise/top_k.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void running_totals(const CumsumSpec&, const float*, float*, const Workers&);
template void running_totals(const CumsumSpec&, const double*, double*, const Workers&);
template void running_totals(const CumsumSpec&, const std::uint32_t*, std::uint32_t*,
                             const Workers&);
template void running_totals(const CumsumSpec&, const std::uint64_t*, std::uint64_t*,
                             const Workers&);
template void pick_top_k(const TopKSpec&, const float*, Index*, const Workers&);
template void pick_top_k(const TopKSpec&, const double*, Index*, const Workers&);
template void pick_top_k(const TopKSpec&, const std::int64_t*, Index*, const Workers&);
template void pick_top_k(const TopKSpec&, const std::uint64_t*, Index*, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
