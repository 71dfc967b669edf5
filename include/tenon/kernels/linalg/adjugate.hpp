// The inverse of a matrix of side 2 to 4 as its adjugate over its determinant. Each function
// returns false, having written nothing, if that would lose many more digits than elimination, or
// would leave the range of the type. Sides 2 and 4 need vectors of four lanes.
#pragma once

#include <cmath>
#include <limits>

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <int A, int B, int C, int D, class Four> TENON_INLINE Four reordered(Four x) {
  return __builtin_shufflevector(x, x, A, B, C, D);
}

/// Where the sum of a column's squares starts. A shorter column counts as this long, so that no
/// cofactor that matters can underflow.
template <class T> inline constexpr T least_square = sizeof(T) == 4 ? 0x1p-31 : 0x1p-255;

/// Whether a determinant has lost few digits to cancellation: it is near enough to its bound, the
/// product of the columns' lengths. Overflow and underflow fail this too.
template <class T> TENON_INLINE bool is_reliable(T determinant, T squared_bound) {
  constexpr T most_cancellation = 128;
  const T widened = determinant * most_cancellation;
  return widened * widened > squared_bound;
}

/// With two rows, cancellation costs no more than the matrix's condition does.
template <class T>
TENON_INLINE bool invert_by_adjugate(Constant<2> /*side*/, const T* a, T* result) {
  using Limits = std::numeric_limits<T>;
  const auto all = load_simd<T, 4>(a, Constant<4>{}).lanes;
  const auto products = all * reordered<3, 2, 1, 0>(all);
  const auto signed_determinant = products - reordered<1, 0, 3, 2>(products);
  const T size = std::abs(signed_determinant[0]);
  if (!(size >= Limits::min() && size <= Limits::max())) [[unlikely]]
    return false;
  store_simd(result, Simd<T, 4>{reordered<3, 1, 2, 0>(all) / signed_determinant}, Constant<4>{});
  return true;
}

/// Rows of three would take more shuffles than vectors save.
template <class T>
TENON_INLINE bool invert_by_adjugate(Constant<3> /*side*/, const T* a, T* result) {
  const auto at = [&](int row, int column)
                      TENON_INLINE_LAMBDA { return a[row % 3 * 3 + column % 3]; };
  T adjugate[9];
  TENON_UNROLLED
  for (int k = 0; k < 9; ++k) {
    const int i = k % 3 + 1;
    const int j = k / 3 + 1;
    adjugate[k] = at(i, j) * at(i + 1, j + 1) - at(i, j + 1) * at(i + 1, j);
  }
  const T determinant = a[0] * adjugate[0] + a[3] * adjugate[1] + a[6] * adjugate[2];
  const auto square = [&](int j) TENON_INLINE_LAMBDA {
    return least_square<T> + a[j] * a[j] + a[j + 3] * a[j + 3] + a[j + 6] * a[j + 6];
  };
  if (!is_reliable(determinant, square(0) * square(1) * square(2))) [[unlikely]]
    return false;
  const T factor = 1 / determinant;
  TENON_UNROLLED
  for (int k = 0; k < 9; ++k) {
    result[k] = adjugate[k] * factor;
    keep_stores(); // or GCC gathers the cofactors into vectors after all
  }
  return true;
}

/// Lane i of a row of cofactors needs the lanes i ^ 1, i ^ 2 and i ^ 3 of the other rows. After i
/// they are an even permutation, so no lane needs a sign of its own.
template <class T>
TENON_INLINE bool invert_by_adjugate(Constant<4> /*side*/, const T* a, T* result) {
  using Four = simd::Raw<T, 4>;
  Four rows[4];
  Four p[4];
  Four q[4];
  Four r[4];
  Four squares = splat<4>(least_square<T>).lanes;
  TENON_UNROLLED
  for (int i = 0; i < 4; ++i) {
    rows[i] = load_simd<T, 4>(a + 4 * i, Constant<4>{}).lanes;
    squares += rows[i] * rows[i];
    p[i] = reordered<1, 0, 3, 2>(rows[i]);
    q[i] = reordered<2, 3, 0, 1>(rows[i]);
    r[i] = reordered<1, 0, 3, 2>(q[i]);
  }
  Four cofactors[4];
  TENON_UNROLLED
  for (int i = 0; i < 4; i += 2) {
    const int j = 2 - i;
    const Four qr = q[j] * r[j + 1] - r[j] * q[j + 1];
    const Four rp = r[j] * p[j + 1] - p[j] * r[j + 1];
    const Four qp = q[j] * p[j + 1] - p[j] * q[j + 1];
    cofactors[i] = p[i + 1] * qr + q[i + 1] * rp - r[i + 1] * qp;
    cofactors[i + 1] = r[i] * qp - p[i] * qr - q[i] * rp;
  }
  Four determinant = rows[0] * cofactors[0];
  determinant += reordered<1, 0, 3, 2>(determinant);
  determinant += reordered<2, 3, 0, 1>(determinant);
  squares *= reordered<1, 0, 3, 2>(squares);
  if (!is_reliable(determinant[0], squares[0] * squares[2])) [[unlikely]]
    return false;
  const Four factor = 1 / determinant;
  simd::transpose_raw(cofactors);
  TENON_UNROLLED
  for (int i = 0; i < 4; ++i)
    store_simd(result + 4 * i, Simd<T, 4>{cofactors[i] * factor}, Constant<4>{});
  return true;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
