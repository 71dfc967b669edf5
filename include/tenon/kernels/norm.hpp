// Layer and RMS normalisation of contiguous lines.
#pragma once

#include <cmath>

#include <tenon/kernels/fold.hpp>
#include <tenon/kernels/lines.hpp>
#include <tenon/kernels/softmax.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Operands: the output, the input, the scale and the bias.
struct NormSpec : Lines<4> {
  double epsilon = 0;
  bool centres = true; ///< false for RMS normalisation, which has no bias either
};

/// Whether the rounding of a mean would show in the normalised values. It takes numbers or batches.
template <class X> TENON_INLINE auto is_far_from_zero(X mean, X variance) {
  constexpr float most_deviations = 16;
  return mean * mean > variance * (most_deviations * most_deviations);
}

/// The mean of `term(x)`. Long lines are summed in blocks, so that rounding does not build up.
template <class T, class Term>
TENON_INLINE T line_mean(const T* x, Index length, const Term& term) {
  constexpr int width = pack_width<T>;
  constexpr Index block = 256 * width;
  constexpr Reducer<Reduction::sum> add;
  T total = 0;
  for (Index start = 0; start < length; start += block) {
    const auto item = [&](Index i, auto count) TENON_INLINE_LAMBDA {
      return Pack<T, width>{term(load_pack<T, width>(x + start + i, count).lanes)};
    };
    total += simd::fold_lanes(fold_row<width>(lesser(block, length - start), T{0}, add, item), add);
  }
  return total / static_cast<T>(length);
}

/// The variance takes a pass of its own, which keeps it right when the mean is large. A line far
/// from zero is first moved to `y` less its mean, and measured again there.
template <bool Centres, class T>
TENON_INLINE void normalise_line(const T* x, const T* scale, const T* bias, T* y, Index length,
                                 T epsilon) {
  constexpr int width = pack_width<T>;
  T mean = 0;
  T variance = 0;
  for (bool is_moved = false;; is_moved = true) {
    if constexpr (Centres)
      mean = line_mean(x, length, [](auto lanes) TENON_INLINE_LAMBDA { return lanes; });
    variance = line_mean(x, length, [mean](auto lanes) TENON_INLINE_LAMBDA {
      return (lanes - mean) * (lanes - mean);
    });
    if (!Centres || is_moved || !is_far_from_zero(mean, variance + epsilon)) [[likely]]
      break;
    change_line(x, y, length, [mean](auto lanes) TENON_INLINE_LAMBDA { return lanes - mean; });
    x = y;
  }
  const T factor = 1 / std::sqrt(variance + epsilon);
  for_each_pack<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    auto value = load_pack<T, width>(x + i, count);
    value.lanes = (value.lanes - mean) * factor * load_pack<T, width>(scale + i, count).lanes;
    if constexpr (Centres) value.lanes += load_pack<T, width>(bias + i, count).lanes;
    store_pack(y + i, value, count);
  });
}

/// `y` may be `x`.
template <class Holder, class T>
void normalise_lines(Holder holder, const T* x, const T* scale, const T* bias, T* y,
                     const Workers& workers) {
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
