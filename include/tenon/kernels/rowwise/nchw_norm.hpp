// Layer and RMS normalisation across the channels of NCHW, with vectors along the pixels or tokens.
//
// Layout: [channel][pixel], with any step between channels. Loops: vector of pixels, and in it one
// pass over the channels each for the mean, the variance and the result.
#pragma once

#include <tenon/kernels/rowwise/norm.hpp>
#include <tenon/simd/math.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Normalises one vector of pixels, of which `count` lanes exist.
template <class T> class NchwNorm {
public:
  TENON_INLINE NchwNorm(const NchwNormSpec& spec, const T* x, Index count)
      : spec_(spec), x_(x), count_(count) {}

  /// Pixels far from zero are first moved to `y` less their means, and measured again there.
  TENON_INLINE void write(const T* scale, const T* bias, T* y) {
    const Batch zero(T{0});
    Batch centre = zero;
    Batch variance = zero;
    for (bool is_moved = false;; is_moved = true) {
      if (spec_.centres) centre = mean([](Batch value) TENON_INLINE_LAMBDA { return value; });
      variance = static_cast<T>(spec_.epsilon) + mean([centre](Batch value) TENON_INLINE_LAMBDA {
                   return (value - centre) * (value - centre);
                 });
      if (is_moved || simd::none_of(is_far_from_zero(centre, variance))) [[likely]]
        break;
      move_to(y, centre);
    }
    const Batch factor = T{1} / simd::sqrt(variance);
    for (Index channel = 0; channel < spec_.channels; ++channel) {
      const Batch shift = spec_.centres ? Batch(bias[channel]) : zero;
      const Batch result =
          simd::fma_scalar(scale[channel], (load(channel) - centre) * factor, shift);
      simd::store_up_to(y + channel * spec_.out_step, result, count_);
    }
  }

private:
  using Batch = simd::Batch<T>;

  TENON_INLINE Batch load(Index channel) const {
    return simd::load_up_to(x_ + channel * spec_.in_step, count_);
  }

  TENON_INLINE void move_to(T* y, Batch centre) {
    for (Index channel = 0; channel < spec_.channels; ++channel)
      simd::store_up_to(y + channel * spec_.out_step, load(channel) - centre, count_);
    x_ = y;
    spec_.in_step = spec_.out_step;
  }

  /// Summed in runs, which overlap in the processor and keep rounding from building up.
  template <class Term> TENON_INLINE Batch mean(const Term& term) const {
    constexpr Index run = 16;
    Batch total(T{0});
    Index channel = 0;
    for (; channel + run <= spec_.channels; channel += run) {
      Batch sum = term(load(channel));
      TENON_UNROLLED for (Index i = 1; i < run; ++i) sum += term(load(channel + i));
      total += sum;
    }
    for (; channel < spec_.channels; ++channel) total += term(load(channel));
    return total / static_cast<T>(spec_.channels);
  }

  NchwNormSpec spec_;
  const T* x_;
  Index count_;
};

/// `y` may be `x`.
template <class Holder>
void normalise_nchw(Holder holder, const float* x, const float* scale, const float* bias, float* y,
                    const Workers& workers) {
  keep_stores();
  constexpr Index lanes = simd::lanes<float>;
  const NchwNormSpec& spec = holder.value;
  run_ranges(workers, ceil_div(spec.pixels, lanes), lanes * spec.channels,
             [&](Index begin, Index end) {
               keep_stores();
               for (Index pixel = begin * lanes; pixel < end * lanes; pixel += lanes) {
                 const Index left = spec.pixels - pixel;
                 if (left >= lanes)
                   NchwNorm<float>(spec, x + pixel, lanes).write(scale, bias, y + pixel);
                 else NchwNorm<float>(spec, x + pixel, left).write(scale, bias, y + pixel);
               }
             });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
