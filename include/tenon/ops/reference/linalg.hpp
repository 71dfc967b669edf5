// What each function of matrices means.
#pragma once

#include <tenon/core/numerics/factorizations.hpp>
#include <tenon/ir/op.hpp>

namespace tenon::inline TENON_ABI::detail {

/// It allocates, which is safe as a kernel takes every such node of a plan.
TENON_DECL void reference_linalg(MatrixFunction function, const Call& call);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/linalg.ipp>
#endif
