// Layer and RMS normalisation of contiguous lines.
//
// Layout: as in lines.hpp. Loops: line, and in it one pass each for the mean, the variance and the
// result.
#pragma once

#include <cmath>

#include <tenon/kernels/rowwise/lines.hpp>
#include <tenon/kernels/rowwise/softmax.hpp>
#include <tenon/simd/fold.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Whether the rounding of a mean would show in the normalised values. It takes numbers or batches.
template <class X> TENON_INLINE auto is_far_from_zero(X mean, X variance) {
  constexpr float most_deviations = 16;
  return mean * mean > variance * (most_deviations * most_deviations);
}

/// The mean of `term(x)`. Long lines are summed in blocks, so that rounding does not build up.
template <class T, class Term>
TENON_INLINE T line_mean(const T* x, Index length, const Term& term) {
  constexpr int width = simd_width<T>;
  constexpr Index block = 256 * width;
  constexpr Reducer<Reduction::sum> add;
  T total = 0;
  for (Index start = 0; start < length; start += block) {
    const auto item = [&](Index i, auto count) TENON_INLINE_LAMBDA {
      return Simd<T, width>{term(load_simd<T, width>(x + start + i, count).lanes)};
    };
    total += simd::fold_lanes(fold_row<width>(lesser(block, length - start), T{0}, add, item), add);
  }
  return total / static_cast<T>(length);
}

template <class T>
[[gnu::noinline]] void normalise_far_line(const T* x, const T* scale, const T* bias, T* y,
                                          Index length, T epsilon, T mean);

/// The variance takes a pass of its own, which keeps it right when the mean is large.
template <bool Centres, bool MayBeFar = Centres, class T>
TENON_INLINE void normalise_line(const T* x, const T* scale, const T* bias, T* y, Index length,
                                 T epsilon) {
  constexpr int width = simd_width<T>;
  T mean = 0;
  if constexpr (Centres)
    mean = line_mean(x, length, [](auto lanes) TENON_INLINE_LAMBDA { return lanes; });
  const T variance = line_mean(x, length, [mean](auto lanes) TENON_INLINE_LAMBDA {
    return (lanes - mean) * (lanes - mean);
  });
  if constexpr (MayBeFar) {
    if (is_far_from_zero(mean, variance + epsilon)) [[unlikely]]
      return normalise_far_line(x, scale, bias, y, length, epsilon, mean);
  }
  const T factor = 1 / std::sqrt(variance + epsilon);
  for_each_vector<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    auto value = load_simd<T, width>(x + i, count);
    value.lanes = (value.lanes - mean) * factor * load_simd<T, width>(scale + i, count).lanes;
    if constexpr (Centres) value.lanes += load_simd<T, width>(bias + i, count).lanes;
    store_simd(y + i, value, count);
  });
}

/// Moves the line to `y` less its rough mean, and normalises it there.
template <class T>
void normalise_far_line(const T* x, const T* scale, const T* bias, T* y, Index length, T epsilon,
                        T mean) {
  keep_stores();
  change_line(x, y, length, [mean](auto lanes) TENON_INLINE_LAMBDA { return lanes - mean; });
  normalise_line<true, false, T>(y, scale, bias, y, length, epsilon);
}

/// `y` may be `x`.
template <class Holder, class T>
void normalise_lines(Holder holder, const T* x, const T* scale, const T* bias, T* y,
                     const Workers& workers) {
  keep_stores();
  for_each_line(holder, workers, [=](const Index* at) TENON_INLINE_LAMBDA {
    const NormSpec& spec = holder.value;
    const auto epsilon = static_cast<T>(spec.epsilon);
    if (spec.centres)
      normalise_line<true>(x + at[1], scale + at[2], bias + at[3], y + at[0], spec.length, epsilon);
    else normalise_line<false>(x + at[1], scale + at[2], bias, y + at[0], spec.length, epsilon);
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void normalise_lines(Given<NormSpec>, const float*, const float*, const float*,
                                     float*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
