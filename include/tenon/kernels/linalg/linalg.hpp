// Functions of small dense matrices, one matrix at a time.
//
// Layout: row-major, and no result overlaps an operand. Loops: matrix, and then those of
// elimination.hpp, adjugate.hpp or core/numerics/factorizations.hpp.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/share.hpp>
#include <tenon/kernels/common/spec.hpp>
#include <tenon/kernels/linalg/adjugate.hpp>
#include <tenon/kernels/linalg/elimination.hpp>
#include <tenon/kernels/linalg/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct LinalgOperands {
  const T* a;
  const T* b; ///< null unless there is a right side
  T* first;
  T* second; ///< null unless there are two results

  TENON_INLINE LinalgOperands item(const LinalgSpec& spec, Index i) const {
    return {a + i * spec.a_step, b + i * spec.b_step, first + i * spec.first_step,
            second + i * spec.second_step};
  }
};

/// Whether every loop is unrolled. The code grows with the cube of the side.
template <class Holder> constexpr bool unrolls_matrix() {
  constexpr Index most_rows = 8;
  constexpr Index most_right_columns = 16;
  if constexpr (!is_fixed<Holder> || SharesCode<Holder>) return false;
  else return Holder::value.rows <= most_rows && Holder::value.right_columns <= most_right_columns;
}

template <class Holder> constexpr bool is_one_small_matrix() {
  if constexpr (unrolls_matrix<Holder>()) return Holder::value.count == 1;
  else return false;
}

template <MatrixFunction F, int W, bool Unrolls, class T>
TENON_INLINE void solve_matrix(const LinalgSpec& spec, const LinalgOperands<T>& matrix,
                               void* workspace, const Workers& workers) {
  Elimination<T, W, Unrolls> system(workspace, spec.rows, spec.right_columns);
  system.load_matrix(matrix.a);
  if constexpr (F == MatrixFunction::det) {
    *matrix.first = static_cast<T>(system.eliminate(workers));
  } else {
    if constexpr (F == MatrixFunction::inverse) system.load_identity();
    else system.load_right_side(matrix.b);
    if constexpr (F != MatrixFunction::solve_triangular) system.eliminate(workers);
    system.substitute(spec.is_lower, matrix.first);
  }
}

template <MatrixFunction F, class Holder, class T>
TENON_INLINE void solve_in_registers(const LinalgOperands<T>& matrix) {
  constexpr const LinalgSpec& spec = Holder::value;
  constexpr int width = spec.own_width();
  Simd<T, width>
      workspace[spec.rows * (ceil_div(spec.rows, width) + ceil_div(spec.right_columns, width)) + 1];
  solve_matrix<F, width, true>(spec, matrix, workspace, {});
}

template <class Holder, class T> TENON_KERNEL void invert_by_elimination(const T* a, T* result) {
  solve_in_registers<MatrixFunction::inverse, Holder, T>({a, nullptr, result, nullptr});
}

template <MatrixFunction F, class Holder, class T>
TENON_INLINE void compute_matrix(Holder holder, const LinalgOperands<T>& matrix,
                                 [[maybe_unused]] std::byte* scratch,
                                 [[maybe_unused]] const Workers& workers) {
  using enum MatrixFunction;
  const LinalgSpec& spec = holder.value;
  [[maybe_unused]] T* const workspace = reinterpret_cast<T*>(scratch);
  if constexpr (F == cholesky) {
    factor_cholesky<unrolls_matrix<Holder>()>(matrix.a, matrix.first, spec.rows);
  } else if constexpr (F == cofactors) {
    find_cofactors(matrix.a, matrix.first, workspace, spec.rows);
  } else if constexpr (F == qr) {
    factor_qr(matrix.a, matrix.first, matrix.second, workspace, spec.rows, spec.columns);
  } else if constexpr (F == eigh) {
    find_eigenvectors(matrix.a, matrix.first, matrix.second, workspace, spec.rows);
  } else if constexpr (!unrolls_matrix<Holder>()) {
    solve_matrix<F, simd_width<T>, false>(spec, matrix, scratch, workers);
  } else if constexpr (constexpr int side = Holder::value.rows;
                       F == inverse &&
                       (side == 3 || ((side == 2 || side == 4) && simd_width<T> >= 4))) {
    if (invert_by_adjugate(Constant<side>{}, matrix.a, matrix.first)) [[likely]]
      return;
    // Only this copy has its address taken, so the operand itself can stay in registers.
    T copy[side * side];
    for_each_index<true>(0, Index{side} * side,
                         [&](Index i) TENON_INLINE_LAMBDA { copy[i] = matrix.a[i]; });
    invert_by_elimination<Holder>(copy, matrix.first);
  } else {
    solve_in_registers<F, Holder>(matrix);
  }
}

template <MatrixFunction F, class Holder, class T>
TENON_KERNEL void compute_matrices(Holder holder, const LinalgOperands<T>& operands,
                                   const Workers& workers) {
  const LinalgSpec& spec = holder.value;
  const Index work = spec.count * spec.flops() / elements_per_task;
  const Index tasks = clamped<Index>(lesser(spec.count, work), 1, workers.threads());
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    keep_stores();
    const IndexRange items = even_part(spec.count, tasks, task);
    for (Index i = items.first; i < items.last && !workers.is_cancelled(); ++i)
      compute_matrix<F>(holder, operands.item(holder.value, i), scratch, workers);
  });
}

/// Each worker needs `workspace_bytes()` of scratch memory.
template <class T, class Holder>
TENON_INLINE void run_linalg(Holder holder, const LinalgOperands<T>& operands,
                             const Workers& workers) {
  using enum MatrixFunction;
  with_choice<&LinalgSpec::function, solve, solve_triangular, inverse, det, cofactors, cholesky, qr,
              eigh>(holder, [&]<MatrixFunction F>() TENON_INLINE_LAMBDA {
    if constexpr (is_one_small_matrix<Holder>())
      compute_matrix<F>(holder, operands, workers.scratch, workers);
    else compute_matrices<F>(holder, operands, workers);
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
