// The sparse products, compiled once.
#pragma once

#include <tenon/kernels/sparse/product.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template SparseRoutines<float> find_sparse_routines<float>(const SparseSpec&);
template SparseRoutines<double> find_sparse_routines<double>(const SparseSpec&);
template void multiply_sparse(const SparseSpec&, const SparseRoutines<float>&,
                              const SparseOperands<float>&, const Workers&);
template void multiply_sparse(const SparseSpec&, const SparseRoutines<double>&,
                              const SparseOperands<double>&, const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
