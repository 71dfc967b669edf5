// Batched matrix products. Describe one in a `GemmSpec`, pass it through `tuned`, and give each
// worker `scratch_bytes`. The loops are in blocked.hpp, in gemv.hpp for thin products, and in
// small.hpp for small ones whose spec is a constant.
#pragma once

#include <tenon/kernels/gemm/blocked.hpp>
#include <tenon/kernels/gemm/gemv.hpp>
#include <tenon/kernels/gemm/small.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Packs one matrix, read with the strides `b_depth` and `b_column`, into `packed_size()` elements.
template <class T> void pack_gemm_weights(const GemmSpec& spec, const T* b, T* packed) {
  pack_panels<T>({b, spec.k, spec.n, spec.b_depth, spec.b_column}, spec.panels.width(), packed,
                 spec.k);
}

template <class T, class Holder>
TENON_INLINE void gemm(Holder holder, ProductOperands<T> operands, const Workers& workers) {
  const GemmSpec& spec = holder.value;
  operands = used_by(spec.epilogue, operands);
  if (spec.method == GemmMethod::flipped)
    operands = {operands.b, operands.a, operands.out, nullptr, operands.residual};
  if constexpr (!is_fixed<Holder>) {
    if (spec.m == 0 || spec.n == 0 || spec.batch_count() == 0) return;
    if (spec.method == GemmMethod::dots) gemm_dots(Given{spec}, operands, workers);
    else gemm_blocked(spec, tile_routines_of<T>(holder), operands, workers);
  } else if constexpr (Holder::value.m * Holder::value.n * Holder::value.batch_count() == 0) {
    return;
  } else if constexpr (is_small(Holder::value)) {
    gemm_small<T, Holder>(operands);
  } else if constexpr (Holder::value.method == GemmMethod::dots) {
    gemm_dots(holder, operands, workers);
  } else {
    gemm_blocked(spec, tile_routines_of<T>(holder), operands, workers);
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
