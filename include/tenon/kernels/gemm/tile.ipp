#pragma once

#include <tenon/kernels/gemm/tile.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template ActivationPass<float> find_activation_pass<float>(Function);
template ActivationPass<double> find_activation_pass<double>(Function);
template const TileFunction<float>* find_tile_family<float>(Index);
template const TileFunction<double>* find_tile_family<double>(Index);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
