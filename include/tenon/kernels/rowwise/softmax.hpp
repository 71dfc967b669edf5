// Softmax and its logarithm, along contiguous lines of floats.
//
// Layout: as in lines.hpp. Loops: line, and in it one pass each for the largest, the sum of the
// exponentials, and the result.
#pragma once

#include <tenon/kernels/rowwise/lines.hpp>
#include <tenon/simd/fold.hpp>
#include <tenon/simd/math.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The largest of the vectors `item(start, count)`. A NaN may be passed over.
template <class T, class Item> TENON_INLINE T line_maximum(Index length, const Item& item) {
  constexpr simd::Larger larger;
  return simd::fold_lanes(
      fold_row<simd_width<T>>(length, identity_of<T>(Reduction::max), larger, item), larger);
}

/// Two to the power of exponents that are not positive.
template <class T> TENON_INLINE Simd<T, simd_width<T>> bounded_power(simd::Raw<T> exponent) {
  return to_simd<simd_width<T>>(simd::exp2_bounded(
      simd::at_least(simd::from_raw<T>(exponent), simd::broadcast(simd::exp2_floor))));
}

/// The sum of `exp((x - shift) * factor)`, whose terms go to `powers` if `Stores`.
template <bool Stores, class T>
TENON_INLINE T sum_exponentials(const T* x, T* powers, Index length, T shift, T factor = 1) {
  constexpr int width = simd_width<T>;
  const T slope = factor * simd::log2_e;
  simd::Raw<T> sum{};
  for_each_vector<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    const auto exponent = (load_simd<T, width>(x + i, count).lanes - shift) * slope;
    const auto power = bounded_power<T>(exponent);
    if constexpr (Stores) store_simd(powers + i, power, count);
    sum += padded(power, count, T{0}).lanes;
  });
  return simd::reduce_sum(simd::from_raw<T>(sum));
}

/// `y = change(x)`, where `change` takes `Raw` vectors.
template <class T, class Change>
TENON_INLINE void change_line(const T* x, T* y, Index length, const Change& change) {
  constexpr int width = simd_width<T>;
  for_each_vector<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    store_simd(y + i, Simd<T, width>{change(load_simd<T, width>(x + i, count).lanes)}, count);
  });
}

/// The logarithm of the sum of `exp(x - largest)`. Where the largest element's 1 is nearly all of
/// that, it has swallowed the digits of the other terms, so they are summed again without it.
template <class T>
TENON_INLINE simd::Raw<T> log_sum_exponentials(const T* x, Index length, T largest) {
  constexpr int width = simd_width<T>;
  constexpr T series_end = 0x1p-7;
  const T total = sum_exponentials<false, T>(x, nullptr, length, largest);
  if (!(total < 1 + series_end)) return simd::to_raw(simd::log(simd::broadcast(total)));
  simd::Raw<T> sum{};
  for_each_vector<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    const auto exponent = (load_simd<T, width>(x + i, count).lanes - largest) * simd::log2_e;
    sum += exponent < 0 ? padded(bounded_power<T>(exponent), count, T{0}).lanes : simd::Raw<T>{};
  });
  const auto rest = simd::broadcast(simd::reduce_sum(simd::from_raw<T>(sum)));
  return simd::to_raw(rest * simd::polynomial(rest, T{1}, T{-1} / 2, T{1} / 3));
}

template <class T> TENON_INLINE void softmax_line(const T* x, T* y, Index length, bool logarithm) {
  const auto item = [x](Index i, auto count)
                        TENON_INLINE_LAMBDA { return load_simd<T, simd_width<T>>(x + i, count); };
  const T largest = line_maximum<T>(length, item);
  if (logarithm) {
    const auto offset = log_sum_exponentials(x, length, largest);
    change_line(x, y, length,
                [&](auto lanes) TENON_INLINE_LAMBDA { return lanes - largest - offset; });
  } else {
    const T factor = 1 / sum_exponentials<true>(x, y, length, largest);
    change_line(y, y, length, [&](auto lanes) TENON_INLINE_LAMBDA { return lanes * factor; });
  }
}

/// `y` may be `x`.
template <class Holder, simd::Single T>
void softmax_lines(Holder holder, const T* x, T* y, const Workers& workers) {
  keep_stores();
  for_each_line(holder, workers, [=](const Index* at) TENON_INLINE_LAMBDA {
    softmax_line(x + at[1], y + at[0], holder.value.length, holder.value.logarithm);
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void softmax_lines(Given<SoftmaxSpec>, const float*, float*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
