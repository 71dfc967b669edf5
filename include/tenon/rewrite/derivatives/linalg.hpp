// Derivatives of linear algebra. As in PyTorch, an operator that takes symmetric matrices gives
// them a symmetric gradient.
#pragma once

#include <tenon/ops/linalg.hpp>
#include <tenon/rewrite/derivatives/backward.hpp>
#include <tenon/rewrite/derivatives/products.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The gradient of the right side of a solve, before its batches are summed.
constexpr Var solve_transposed(Var solution, Var gradient) {
  const Var flipped_matrix = transpose(solution.operand(0));
  if (solution->is(ops::solve)) return solve(flipped_matrix, gradient);
  const bool is_lower = solution->attributes.as<ops::SolveTriangular>().triangle == Triangle::lower;
  return solve_triangular(flipped_matrix, gradient, is_lower ? Triangle::upper : Triangle::lower);
}

constexpr Var solve_by_right_side(Match& m) {
  return sum_over_batches(solve_transposed(m.root(), m[dy]), m[x], m[a]);
}

constexpr Var solve_by_matrix(Match& m) {
  const Var back = solve_transposed(m.root(), m[dy]);
  const Var whole = -sum_over_batches(matmul(back, transpose(m.root())), m[x], m[b]);
  if (m.root()->is(ops::solve)) return whole;
  const bool is_lower = m.root()->attributes.as<ops::SolveTriangular>().triangle == Triangle::lower;
  return is_lower ? tril(whole) : triu(whole);
}

constexpr Var through_inverse(Match& m) {
  const Var turned = transpose(m.root());
  return -matmul(matmul(turned, m[dy]), turned);
}

constexpr Var through_det(Match& m) {
  const Var slopes = cofactors(m[x]);
  return slopes * unsqueeze(m[dy], {-2, -1});
}

/// The cofactors are the determinant times the transposed inverse.
constexpr Var through_cofactors(Match& m) {
  const Var scaled = sum(m[dy] * m.root(), {-2, -1}, Reduced::keep);
  const Var turned = transpose(inverse(m[x]));
  const Var first = turned * scaled;
  return first - matmul(turned, matmul(transpose(m[dy]), m.root()));
}

constexpr Var through_cholesky(Match& m) {
  const Var upper = transpose(m.root());
  const Var half = solve_triangular(upper, mirrored(matmul(upper, m[dy])), Triangle::upper);
  return solve_triangular(upper, transpose(half), Triangle::upper) * 0.5;
}

constexpr Var through_qr(const Backward& step) {
  const Var q = step.result(0);
  const Var r = step.result(1);
  const Var dq = step.gradient(0);
  const Var of_r = matmul(r, transpose(step.gradient(1)));
  const Var right = dq + matmul(q, mirrored(of_r - matmul(transpose(dq), q)));
  return transpose(solve_triangular(r, transpose(right), Triangle::upper));
}

/// Only the vectors' part divides by the gaps between the values, so the values alone have a
/// gradient where some are equal.
constexpr Var through_eigh(const Backward& step) {
  const Var vectors = step.result(1);
  const Var rows = transpose(vectors);
  Var inner = diag_embed(step.gradient(0));
  if (step.has_gradient(1)) {
    const Var turned = matmul(rows, step.gradient(1));
    const Var across = unsqueeze(step.result(0), {-2});
    const Var gaps = (across - transpose(across)) * 2;
    const Var divisors = where(diagonal_offsets(vectors) == 0, 1, gaps);
    inner = inner + (turned - transpose(turned)) / divisors;
  }
  return matmul(matmul(vectors, inner), rows);
}

// clang-format off
template <class = void>
inline constexpr auto linalg = rule_set(
    rule("solve-matrix", node(ops::solve, x, b), solve_by_matrix),
    rule("solve-right-side", node(ops::solve, a, x), solve_by_right_side),
    rule("triangular-matrix", node(ops::solve_triangular, x, b), solve_by_matrix),
    rule("triangular-right-side", node(ops::solve_triangular, a, x), solve_by_right_side),
    rule("inverse", node(ops::inverse, x), through_inverse),
    rule("det", node(ops::det, x), through_det),
    rule("cofactors", node(ops::cofactors, x), through_cofactors),
    rule("cholesky", node(ops::cholesky, x), through_cholesky));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
