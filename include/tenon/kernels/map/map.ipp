// The interpreter and the copies, compiled once.
#pragma once

#include <tenon/kernels/map/map.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void copy_any_block<>(Index, const BlockCopy&);
template Status interpret_map(Given<MapSpec>, const void* const*, void*, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
