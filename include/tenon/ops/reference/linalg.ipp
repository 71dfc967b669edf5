#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/reference/linalg.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Replaces `b` [n, width] by the solution for one triangle of `a`.
inline void substitute_rows(const double* a, double* b, Index n, Index width, bool is_lower) {
  for (Index step = 0; step < n; ++step) {
    const Index i = is_lower ? step : n - 1 - step;
    if (!(std::abs(a[i * n + i]) > 0)) return fill_with_nan(b, n * width);
    for (Index j = is_lower ? 0 : i + 1; j < (is_lower ? i : n); ++j)
      subtract_multiple(b + i * width, a[i * n + j], b + j * width, width);
    for (Index j = 0; j < width; ++j) b[i * width + j] /= a[i * n + i];
  }
}

/// For one matrix `a`. `first` and `second` are its results, and `first` starts as the right side.
inline void apply_to_matrix(MatrixFunction function, const Call& call, double* a, double* first,
                            double* second, double* workspace) {
  const Index n = call.operands[0].shape.back();
  const Index width = call.operands.back().shape.back();
  switch (function) {
  case MatrixFunction::inverse: set_identity(first, n); [[fallthrough]];
  case MatrixFunction::solve:
    eliminate_rows(a, first, n, width);
    return substitute_rows(a, first, n, width, false);
  case MatrixFunction::solve_triangular:
    return substitute_rows(a, first, n, width, call.attributes.integer(0) != 0);
  case MatrixFunction::det:
    *first = eliminate_rows(a, workspace, n, 0);
    for (Index i = 0; i < n; ++i) *first *= a[i * n + i];
    return;
  case MatrixFunction::cofactors: return find_cofactors(a, first, workspace, n);
  case MatrixFunction::cholesky: return factor_cholesky<false>(a, first, n);
  case MatrixFunction::qr:
    return factor_qr(a, first, second, workspace,
                     call.operands[0].shape[call.operands[0].rank() - 2], n);
  case MatrixFunction::eigh: return find_eigenvectors(a, first, second, workspace, n);
  }
}

TENON_DECL void reference_linalg(MatrixFunction function, const Call& call) {
  if (call.results[0].size() == 0) return;
  const IntSpan batch = call.results[0].shape.first(
      greater_of(call.operands[0].rank(), call.operands.back().rank()) - 2);
  const auto item_size = [&](ArrayView result) { return product(result.shape.from(batch.size())); };
  const auto read = [](ArrayView from, const Position& at, double* to) {
    const Index size = product(from.shape.from(from.rank() - 2));
    const Index start = at.flat_in(from.shape.first(from.rank() - 2)) * size;
    for (Index i = 0; i < size; ++i) to[i] = from.get<double>(start + i);
  };
  const ArrayView a = call.operands[0];
  const Array matrix(DType::f64, a.shape.from(a.rank() - 2));
  const Array workspace(DType::f64, {factorization_workspace(a.shape.back())});
  const Array results[] = {Array(DType::f64, {item_size(call.results[0])}),
                           Array(DType::f64, {item_size(call.results.back())})};
  const auto numbers = [](const Array& array) { return static_cast<double*>(array.data()); };
  for (Position at(batch); at; ++at) {
    call.check_cancelled();
    read(a, at, numbers(matrix));
    if (call.operands.size() == 2) read(call.operands[1], at, numbers(results[0]));
    apply_to_matrix(function, call, numbers(matrix), numbers(results[0]), numbers(results[1]),
                    numbers(workspace));
    for (Index k = 0; k < call.results.size(); ++k)
      for (Index i = 0; i < results[k].size(); ++i)
        call.results[k].set(at.flat() * results[k].size() + i, numbers(results[k])[i]);
  }
}

} // namespace tenon::inline TENON_ABI::detail
