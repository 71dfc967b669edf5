// The transpose of a CSR matrix that changes with every call, times a vector. Sorting its elements
// by column would cost several times as much as adding each to its output.
#pragma once

#include <tenon/kernels/sparse_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

constexpr bool can_scatter(const SparseSpec& spec) {
  return spec.is_transposed && spec.grid.block.size() == 1 && spec.batch * spec.pixels() == 1 &&
         spec.out.channel == 1 && spec.epilogue.activation == Function::none;
}

template <class T> void scatter_rows(const SparseSpec& spec, const SparseOperands<T>& operands) {
  const auto [weights, columns, starts] = operands.entries;
  BlockPattern{spec.grid, spec.capacity, columns, starts}.check();
  T* const out = operands.out;
  for (Index i = 0; i < spec.channels; ++i)
    out[i] = (spec.epilogue.bias ? operands.bias[i] : 0) +
             (spec.epilogue.residual ? operands.residual[i * spec.residual.channel] : 0);
  for (Index row = 0; row < spec.grid.outputs; ++row) {
    const T factor = operands.x[row * spec.in.channel];
    _Pragma("GCC unroll 4") for (Index i = starts[row]; i < starts[row + 1]; ++i) out[columns[i]] +=
        weights[i] * factor;
  }
}

} // namespace tenon::inline TENON_ISA::detail
