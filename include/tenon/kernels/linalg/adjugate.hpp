// The inverse of a matrix of side 2 to 4 as its adjugate over its determinant, in vectors of four
// lanes. Each function returns false, having written nothing, if that would be less exact than
// elimination or would leave the range of the type.
#pragma once

#include <cmath>
#include <limits>

#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <int A, int B, int C, int D, class Four> TENON_INLINE Four reordered(Four x) {
  return __builtin_shufflevector(x, x, A, B, C, D);
}

/// Whether a determinant has lost few digits to cancellation: it is near enough to its bound, the
/// product of the columns' lengths. Overflow and underflow fail this too.
template <class Four, int N>
TENON_INLINE bool is_reliable(Four determinant, const Four (&rows)[N]) {
  using T = simd::LaneOf<Four>;
  constexpr T most_cancellation = 128;
  // A shorter column counts as this long, so that no cofactor that matters can underflow.
  constexpr T least_square = sizeof(T) == 4 ? 0x1p-31 : 0x1p-255;
  Four squares = splat<4>(least_square).lanes;
  TENON_UNROLLED
  for (int i = 0; i < N; ++i) squares += rows[i] * rows[i];
  const Four pairs = squares * reordered<1, 0, 3, 2>(squares);
  const T bound = pairs[0] * (N == 3 ? squares[2] : pairs[2]);
  const T widened = determinant[0] * most_cancellation;
  return widened * widened > bound;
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

/// The columns of the adjugate are cross products of the rows. Each row's first element is repeated
/// in its fourth lane.
template <class T>
TENON_INLINE bool invert_by_adjugate(Constant<3> /*side*/, const T* a, T* result) {
  using Four = simd::Raw<T, 4>;
  const Four front = load_simd<T, 4>(a, Constant<4>{}).lanes;
  const Four back = load_simd<T, 4>(a + 4, Constant<4>{}).lanes;
  const Four last = splat<4>(a[8]).lanes;
  const Four rows[] = {reordered<0, 1, 2, 0>(front),
                       __builtin_shufflevector(front, back, 3, 4, 5, 3),
                       __builtin_shufflevector(back, last, 2, 3, 6, 2)};
  const Four next[] = {reordered<1, 2, 0, 1>(front), reordered<1, 2, 0, 1>(rows[1]),
                       reordered<1, 2, 0, 1>(rows[2])};
  // Lane i holds element i + 2 of the column.
  const Four first = rows[1] * next[2] - next[1] * rows[2];
  const Four second = rows[2] * next[0] - next[2] * rows[0];
  const Four third = rows[0] * next[1] - next[0] * rows[1];
  const T determinant = first[0] * a[2] + first[1] * a[0] + first[2] * a[1];
  if (!is_reliable(splat<4>(determinant).lanes, rows)) [[unlikely]]
    return false;
  const T factor = 1 / determinant;
  const Four top = __builtin_shufflevector(__builtin_shufflevector(first, second, 1, 5, 2, 2),
                                           third, 0, 1, 5, 3);
  const Four middle = __builtin_shufflevector(__builtin_shufflevector(second, third, 2, 6, 0, 0),
                                              first, 0, 1, 4, 3);
  store_simd(result, Simd<T, 4>{top * factor}, Constant<4>{});
  store_simd(result + 4, Simd<T, 4>{middle * factor}, Constant<4>{});
  result[8] = third[0] * factor;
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
  TENON_UNROLLED
  for (int i = 0; i < 4; ++i) {
    rows[i] = load_simd<T, 4>(a + 4 * i, Constant<4>{}).lanes;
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
  if (!is_reliable(determinant, rows)) [[unlikely]]
    return false;
  const Four factor = 1 / determinant;
  simd::transpose_raw(cofactors);
  TENON_UNROLLED
  for (int i = 0; i < 4; ++i)
    store_simd(result + 4 * i, Simd<T, 4>{cofactors[i] * factor}, Constant<4>{});
  return true;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
