// The kernels that resample, compiled once.
#include <tenon/kernels/sampling/bilinear.hpp>
#include <tenon/kernels/sampling/overlap_add.hpp>
#include <tenon/kernels/sampling/weighted_gather.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template Status gather_weighted(const WeightedGatherSpec&, const WeightedGatherOperands<float>&,
                                const Workers&);
template Status gather_weighted(const WeightedGatherSpec&, const WeightedGatherOperands<double>&,
                                const Workers&);
template Status align_regions(const RoiAlignSpec&, const float*, const float*, const Index*, float*,
                              const Workers&);
template Status align_regions(const RoiAlignSpec&, const double*, const double*, const Index*,
                              double*, const Workers&);
template void sample_grid(const GridSampleSpec&, const float*, const float*, float*,
                          const Workers&);
template void sample_grid(const GridSampleSpec&, const double*, const double*, double*,
                          const Workers&);
template void overlap_add(const OverlapAddSpec&, const float*, float*, const Workers&);
template void overlap_add(const OverlapAddSpec&, const double*, double*, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
