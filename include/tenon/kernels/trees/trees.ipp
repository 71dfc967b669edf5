// The kernels of decision trees, compiled once.
#pragma once

#include <tenon/kernels/trees/trees.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template Status pack_trees<float>(const TreeSpec&, const void* const*, std::byte*, std::byte*);
template Status pack_trees<double>(const TreeSpec&, const void* const*, std::byte*, std::byte*);
template void run_trees(const TreeSpec&, const float*, std::byte*, float*, const Workers&);
template void run_trees(const TreeSpec&, const double*, std::byte*, double*, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
