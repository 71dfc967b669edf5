// Gathers and scatters, compiled once.
#pragma once

#include <tenon/kernels/movement/indexed.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template Status gather_values(Given<IndexedSpec>, const void*, const void*, void*, const Workers&);
template Status scatter_values(Given<IndexedSpec>, void*, const void*, const void*);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
