// Factorisations of one dense row-major matrix, as plain loops. The reference evaluator runs them
// in double, and the kernels in the matrix's own type. None allocates.
#pragma once

#include <cmath>
#include <initializer_list>
#include <limits>

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/core/compiler/unroll.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The functions of matrices that are operators.
enum class MatrixFunction : std::uint8_t {
  solve,
  solve_triangular,
  inverse,
  det,
  cofactors,
  cholesky,
  qr,
  eigh
};

/// How many elements of workspace the loops below need for a matrix of that many columns.
constexpr Index factorization_workspace(Index columns) { return 2 * columns * (columns + 1); }

/// The result for a matrix that is singular, or not positive definite.
template <class T> TENON_INLINE void fill_with_nan(T* result, Index count) {
  for (Index i = 0; i < count; ++i) result[i] = std::numeric_limits<T>::quiet_NaN();
}

template <class T> TENON_INLINE void set_identity(T* matrix, Index n) {
  for (Index i = 0; i < n * n; ++i) matrix[i] = 0;
  for (Index i = 0; i < n; ++i) matrix[i * n + i] = 1;
}

template <class T> TENON_INLINE void swap_lines(T* a, T* b, Index count, Index step = 1) {
  for (Index i = 0; i < count * step; i += step) {
    const T held = a[i];
    a[i] = b[i];
    b[i] = held;
  }
}

template <class T> TENON_INLINE void subtract_multiple(T* row, T factor, const T* of, Index count) {
  for (Index i = 0; i < count; ++i) row[i] -= factor * of[i];
}

/// Gaussian elimination: makes the upper triangle of `a` that of its LU factorisation, does the
/// same to the rows of `b` [n, width], and returns the sign of the exchanges. A pivot is the
/// largest of its column. Given `exchanged` [n] it is the largest of all that is left, and that
/// lists the column which each step exchanged with its own.
template <class T> T eliminate_rows(T* a, T* b, Index n, Index width, T* exchanged = nullptr) {
  keep_stores();
  T sign = 1;
  for (Index k = 0; k < n; ++k) {
    Index best = k * n + k;
    for (Index i = k; i < n; ++i)
      for (Index j = k; j < (exchanged != nullptr ? n : k + 1); ++j)
        if (std::abs(a[i * n + j]) > std::abs(a[best]) || std::isnan(a[i * n + j]))
          best = i * n + j;
    swap_lines(a + k * n, a + best / n * n, n);
    swap_lines(b + k * width, b + best / n * width, width);
    swap_lines(a + k, a + best % n, n, n);
    if (exchanged != nullptr) exchanged[k] = static_cast<T>(best % n);
    if ((best / n == k) != (best % n == k)) sign = -sign;
    for (Index i = k + 1; i < n && a[k * n + k] != 0; ++i) {
      const T factor = a[i * n + k] / a[k * n + k];
      subtract_multiple(a + i * n + k, factor, a + k * n + k, n - k);
      subtract_multiple(b + i * width, factor, b + k * width, width);
    }
  }
  return sign;
}

/// The gradient of the determinant. With complete pivoting a pivot is zero only if the rest of its
/// row is, so nothing is divided by zero, and a singular matrix has its cofactors too.
template <class T> void find_cofactors(const T* a, T* result, T* workspace, Index n) {
  keep_stores();
  T* const u = workspace;
  T* const adjugate = u + n * n;
  T* const exchanged = adjugate + n * n;
  for (Index i = 0; i < n * n; ++i) u[i] = a[i];
  set_identity(adjugate, n);
  const T sign = eliminate_rows(u, adjugate, n, n, exchanged);
  for (Index i = n - 1; i >= 0; --i) {
    double other_pivots = sign;
    for (Index j = 0; j < n; ++j) other_pivots *= j == i ? 1 : u[j * n + j];
    for (Index j = 0; j < n; ++j) adjugate[i * n + j] *= static_cast<T>(other_pivots);
    for (Index j = i + 1; j < n && u[i * n + i] != 0; ++j)
      subtract_multiple(adjugate + i * n, u[i * n + j] / u[i * n + i], adjugate + j * n, n);
  }
  for (Index k = n - 1; k >= 0; --k)
    swap_lines(adjugate + k * n, adjugate + static_cast<Index>(exchanged[k]) * n, n);
  for (Index i = 0; i < n; ++i)
    for (Index j = 0; j < n; ++j) result[i * n + j] = adjugate[j * n + i];
}

/// Column by column, so that the sums of one column's rows can overlap.
template <bool Unrolls, class T> TENON_INLINE void factor_cholesky(const T* a, T* l, Index n) {
  bool is_definite = true;
  for_each_index<Unrolls>(0, n, [&](Index j) TENON_INLINE_LAMBDA {
    const auto remainder = [&](Index i) TENON_INLINE_LAMBDA {
      T rest = a[i * n + j];
      for_each_index<Unrolls>(
          0, j, [&](Index k) TENON_INLINE_LAMBDA { rest -= l[i * n + k] * l[j * n + k]; });
      return rest;
    };
    const T pivot = remainder(j);
    is_definite &= pivot > 0;
    const T root = std::sqrt(std::abs(pivot));
    l[j * n + j] = root;
    for_each_index<Unrolls>(j + 1, n, [&](Index i) TENON_INLINE_LAMBDA {
      l[i * n + j] = remainder(i) / root;
      l[j * n + i] = 0;
    });
  });
  if (!is_definite) [[unlikely]]
    fill_with_nan(l, n * n);
}

/// Applies `I - tau v transpose(v)` to the columns of `w` [m, n] after `k`. v is 1 at the diagonal
/// of column `k`, and is stored below it.
template <class T>
TENON_INLINE void reflect_columns(T* w, Index m, Index n, Index k, T tau, T* sums) {
  T* const top = w + k * n + k + 1;
  const Index count = n - k - 1;
  for (Index j = 0; j < count; ++j) sums[j] = top[j];
  for (Index i = 1; i < m - k; ++i) subtract_multiple(sums, -top[i * n - 1], top + i * n, count);
  for (Index i = 0; i < m - k; ++i)
    subtract_multiple(top + i * n, i == 0 ? tau : tau * top[i * n - 1], sums, count);
}

/// Turns column `k` of `w` [m, n] into its element of R and its v, and returns tau. The signs are
/// LAPACK's, and so NumPy's and PyTorch's.
template <class T> TENON_INLINE T make_reflector(T* w, Index m, Index n, Index k) {
  const T head = w[k * n + k];
  bool is_clear = true;
  T scale = std::abs(head); // keeps the squares in range
  for (Index i = k + 1; i < m; ++i) {
    is_clear = is_clear && w[i * n + k] == 0;
    scale = greater_of(scale, std::abs(w[i * n + k]));
  }
  if (is_clear) return 0;
  double squares = 0;
  for (Index i = k; i < m; ++i) squares += (w[i * n + k] / scale) * (w[i * n + k] / scale);
  const T length = scale * static_cast<T>(std::sqrt(squares));
  const T diagonal = head < 0 ? length : -length;
  for (Index i = k + 1; i < m; ++i) w[i * n + k] /= head - diagonal;
  w[k * n + k] = diagonal;
  return (diagonal - head) / diagonal;
}

/// Householder's method, for `a` [m, n] with m >= n. q is [m, n] and r is [n, n].
template <class T> void factor_qr(const T* a, T* q, T* r, T* workspace, Index m, Index n) {
  keep_stores();
  T* const taus = workspace + n;
  for (Index i = 0; i < m * n; ++i) q[i] = a[i];
  for (Index k = 0; k < n; ++k) {
    taus[k] = make_reflector(q, m, n, k);
    reflect_columns(q, m, n, k, taus[k], workspace);
    for (Index j = 0; j < n; ++j) r[k * n + j] = j < k ? 0 : q[k * n + j];
  }
  for (Index k = n - 1; k >= 0; --k) {
    reflect_columns(q, m, n, k, taus[k], workspace);
    for (Index i = 0; i < m; ++i)
      q[i * n + k] = i < k ? 0 : i == k ? 1 - taus[k] : -taus[k] * q[i * n + k];
  }
}

/// Jacobi's method converges quadratically, in about ten sweeps. This only bounds its time.
inline constexpr Index max_jacobi_sweeps = 64;

/// Clears element (p, q) of the symmetric `a` by a rotation, which is also applied to the rows of
/// `vectors`. False if it was too small to change the diagonal.
template <class T> TENON_INLINE bool rotate_away(T* a, T* vectors, Index n, Index p, Index q) {
  const T off = a[p * n + q];
  const T first = a[p * n + p];
  const T second = a[q * n + q];
  a[p * n + q] = a[q * n + p] = 0;
  if (std::abs(off) <=
      std::numeric_limits<T>::epsilon() * lesser(std::abs(first), std::abs(second)))
    return false;
  const T ratio = (second - first) / (2 * off);
  const T tangent = (ratio < 0 ? T{-1} : T{1}) / (std::abs(ratio) + std::sqrt(ratio * ratio + 1));
  const T cosine = 1 / std::sqrt(tangent * tangent + 1);
  const T sine = tangent * cosine;
  for (T* const rows : {a, vectors}) {
    for (Index j = 0; j < n; ++j) {
      const T x = rows[p * n + j];
      const T y = rows[q * n + j];
      rows[p * n + j] = cosine * x - sine * y;
      rows[q * n + j] = sine * x + cosine * y;
    }
  }
  a[p * n + q] = a[q * n + p] = 0;
  a[p * n + p] = first - tangent * off;
  a[q * n + q] = second + tangent * off;
  for (Index j = 0; j < n; ++j) {
    a[j * n + p] = a[p * n + j];
    a[j * n + q] = a[q * n + j];
  }
  return true;
}

/// Jacobi's method, from the lower triangle. Round r of a sweep takes the pairs whose sum is r
/// modulo n. They share no row, so a saved model can turn them all at once.
template <class T>
void find_eigenvectors(const T* a, T* values, T* vectors, T* workspace, Index n) {
  keep_stores();
  T* const turned = workspace;
  T* const rows = workspace + n * n;
  bool is_finite = true;
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) {
      turned[i * n + j] = turned[j * n + i] = a[i * n + j];
      is_finite = is_finite && std::isfinite(a[i * n + j]);
    }
  }
  set_identity(rows, n);
  bool has_turned = is_finite;
  for (Index sweep = 0; sweep < max_jacobi_sweeps && has_turned; ++sweep) {
    has_turned = false;
    for (Index round = 0; round < n; ++round)
      for (Index p = 0; p < n; ++p)
        if (const Index q = round - p + (round < p ? n : 0); p < q)
          has_turned |= rotate_away(turned, rows, n, p, q);
  }
  for (Index i = 0; i < n; ++i) {
    const T value = turned[i * n + i];
    is_finite = is_finite && !std::isnan(value);
    Index place = 0;
    for (Index j = 0; j < n; ++j)
      place += turned[j * n + j] < value || (turned[j * n + j] == value && j < i) ? 1 : 0;
    values[place] = value;
    for (Index j = 0; j < n; ++j) vectors[j * n + place] = rows[i * n + j];
  }
  if (is_finite) return;
  fill_with_nan(values, n);
  fill_with_nan(vectors, n * n);
}

} // namespace tenon::inline TENON_ABI::detail
