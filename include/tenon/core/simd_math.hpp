// Transcendental functions of floats, right to a few units in the last place.
//
// They stay right under -ffast-math, which xsimd's do not. The polynomials are weighted minimax
// fits. All are templates only so that they cost nothing to compile until they are used.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>

#include <tenon/core/simd.hpp>

namespace tenon::inline TENON_ISA::detail::simd {

template <class T>
concept Single = std::same_as<T, float>;

/// Stops -ffast-math from regrouping arithmetic across `value`.
template <class T> TENON_INLINE Batch<T> pinned(Batch<T> value) {
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#ifdef __aarch64__
  asm("" : "+w"(value.data));
#else
  asm("" : "+v"(value.data));
#endif
#endif
  return value;
}

template <class T> TENON_INLINE Batch<T> sqrt(Batch<T> x) {
#ifdef __AVX512F__
  // The unmasked forms make GCC 12 warn of an uninitialised value.
  if constexpr (Single<T>) return _mm512_maskz_sqrt_ps(0xFFFF, x);
  else return _mm512_maskz_sqrt_pd(0xFF, x);
#else
  return xsimd::sqrt(x);
#endif
}

/// Rounding modes, numbered as x86 numbers them.
enum class Toward : std::uint8_t { even, below, above };

template <Toward Mode, class T> TENON_INLINE Batch<T> rounded(Batch<T> x) {
  [[maybe_unused]] constexpr int mode = static_cast<int>(Mode);
#if defined(__AVX512F__)
  if constexpr (Single<T>) return _mm512_mask_roundscale_ps(x, 0xFFFF, x, mode);
  else return _mm512_mask_roundscale_pd(x, 0xFF, x, mode);
#elif defined(__AVX__)
  if constexpr (Single<T>) return _mm256_round_ps(x, mode);
  else return _mm256_round_pd(x, mode);
#else
  // Compilers make one instruction of this where there is one.
  Raw<T> result = to_raw(x);
  for (int i = 0; i < lanes<T>; ++i) {
    const T lane = result[i];
    if constexpr (Mode == Toward::even) result[i] = std::nearbyint(lane);
    else result[i] = Mode == Toward::below ? std::floor(lane) : std::ceil(lane);
  }
  return from_raw<T>(result);
#endif
}

/// `lowest + x * (next + x * ...)`.
template <class T, class... Higher>
TENON_INLINE Batch<T> polynomial(Batch<T> x, T lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) return broadcast(lowest);
  else return simd::fma(polynomial(x, higher...), x, broadcast(lowest));
}

/// `magnitude`, which is not negative, with the sign of `x`.
template <Single T> TENON_INLINE Batch<T> with_sign_of(Batch<T> magnitude, Batch<T> x) {
  using Bits = Raw<std::uint32_t>;
  const Bits sign = __builtin_bit_cast(Bits, x.data) & 0x80000000U;
  return from_raw<T>(__builtin_bit_cast(Raw<T>, __builtin_bit_cast(Bits, magnitude.data) | sign));
}

/// The integer nearest to `x * factor`, which is below 2^22.
template <Single T> TENON_INLINE Batch<T> nearest_product(Batch<T> x, T factor) {
  const Batch<T> shift = broadcast(0x1.8p23F);
  return pinned(pinned(simd::fma(x, broadcast(factor), shift)) - shift);
}

/// 2^n for n in the range of normal exponents.
template <Single T> TENON_INLINE Batch<T> power_of_two(Raw<std::int32_t> n) {
  const auto biased = __builtin_bit_cast(Raw<std::uint32_t>, n) + 127U;
  return from_raw<T>(__builtin_bit_cast(Raw<T>, biased << 23U));
}

/// `value * 2^n` for a whole `n` within 250 of zero, overflowing and underflowing properly.
template <Single T> TENON_INLINE Batch<T> scaled(Batch<T> value, Batch<T> n) {
#ifdef __AVX512F__
  return _mm512_maskz_scalef_ps(0xFFFF, value, n);
#else
  const auto whole = __builtin_convertvector(to_raw(n), Raw<std::int32_t>);
  const auto half = whole >> 1;
  return pinned(value * power_of_two<T>(half)) * power_of_two<T>(whole - half);
#endif
}

// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F;
inline constexpr float ln2_low = 0x1.7f7d1cp-20F;
inline constexpr float log2_e = 1.44269504F;

/// `x - n ln 2`.
template <Single T> TENON_INLINE Batch<T> minus_ln2_times(Batch<T> x, Batch<T> n) {
  return simd::fma(n, broadcast(-ln2_low), pinned(simd::fma(n, broadcast(-ln2_high), x)));
}

/// e^x for x of at most 89, which saves a step in softmax and the like.
template <Single T> TENON_INLINE Batch<T> exp_bounded(Batch<T> x) {
  x = at_least(x, broadcast(-104.0F));
  const Batch<T> n = nearest_product(x, log2_e);
  return scaled(polynomial(minus_ln2_times(x, n), 1.0F, 0.999999702F, 0.499991506F, 0.166676372F,
                           0.0418979637F, 0.0082903076F),
                n);
}

template <Single T> TENON_INLINE Batch<T> exp(Batch<T> x) {
  return exp_bounded(at_most(x, broadcast(89.0F)));
}

template <Single T> TENON_INLINE Batch<T> log(Batch<T> x) {
  using Limits = std::numeric_limits<T>;
  using Bits = Raw<std::uint32_t>;
  const Batch<T> zero = broadcast(0.0F);
  const Mask<T> subnormal = x < broadcast(Limits::min());
  const Batch<T> normal = xsimd::select(subnormal, x * broadcast(0x1p23F), x);

  // normal = 2^e (1 + f), with 1 + f between the square roots of a half and of two.
  constexpr std::uint32_t root_half = 0x3F3504F3U;
  const Bits bits = __builtin_bit_cast(Bits, normal.data) - root_half;
  const auto exponent = __builtin_bit_cast(Raw<std::int32_t>, bits) >> 23;
  const Batch<T> e = from_raw<T>(__builtin_convertvector(exponent, Raw<T>)) -
                     xsimd::select(subnormal, broadcast(23.0F), zero);
  const Batch<T> f = pinned(
      from_raw<T>(__builtin_bit_cast(Raw<T>, (bits & 0x7FFFFFU) + root_half)) - broadcast(1.0F));
  const Batch<T> series = polynomial(f, -0.499999911F, 0.333339512F, -0.250017554F, 0.199620724F,
                                     -0.165705085F, 0.149179757F, -0.143075168F, 0.0873482972F);
  Batch<T> result = minus_ln2_times(pinned(simd::fma(f * f, series, f)), -e);

  result = xsimd::select(x <= broadcast(Limits::max()), result, x);
#if !__FINITE_MATH_ONLY__
  result = xsimd::select(x < zero, broadcast(Limits::quiet_NaN()), result);
  result = xsimd::select(x == zero, broadcast(-Limits::infinity()), result);
#endif
  return result;
}

/// As t / (t + 2) with t = e^2|x| - 1, which loses nothing near zero.
template <Single T> TENON_INLINE Batch<T> tanh(Batch<T> x) {
  const Batch<T> twice = at_most(xsimd::abs(x + x), broadcast(20.0F));
  const Batch<T> n = nearest_product(twice, log2_e);
  const Batch<T> r = minus_ln2_times(twice, n);
  const Batch<T> series =
      polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836651865F, 0.00138825213F);
  const Batch<T> scale = power_of_two<T>(__builtin_convertvector(to_raw(n), Raw<std::int32_t>));
  const Batch<T> t = pinned(
      simd::fma(pinned(simd::fma(r * r, series, r)), scale, pinned(scale - broadcast(1.0F))));
  return with_sign_of(t / (t + broadcast(2.0F)), x);
}

template <Single T> TENON_INLINE Batch<T> sigmoid(Batch<T> x) {
  const Batch<T> one = broadcast(1.0F);
  const Batch<T> small = exp_bounded(-xsimd::abs(x));
  return xsimd::select(x < broadcast(0.0F), small, one) / (one + small);
}

/// As max(x, 0) + log(1 + e^-|x|).
template <Single T> TENON_INLINE Batch<T> softplus(Batch<T> x) {
  const Batch<T> small = exp_bounded(-xsimd::abs(x));
  const Batch<T> series =
      polynomial(small, 1.0F, -0.499999315F, 0.33330512F, -0.249585867F, 0.196953997F,
                 -0.153553933F, 0.106805496F, -0.0576643869F, 0.0202045552F, -0.00331846578F);
  return simd::fma(small, series, at_least(x, broadcast(0.0F)));
}

/// Beyond this many standard deviations the normal distribution's tail rounds to zero.
inline constexpr float normal_tail_end = 14.5F;

/// The chance that a standard normal variable exceeds `x`, for x from 0 to `normal_tail_end`. Its
/// logarithm is fitted, closely where the chance is large enough to matter beside one.
template <Single T> TENON_INLINE Batch<T> normal_tail(Batch<T> x) {
  const Batch<T> power = pinned(polynomial(
      x, -1.0F, -1.15111113F, -0.459150076F, -0.0526807681F, 0.00732721994F, -0.000326687092F,
      -0.000117696683F, 2.91934539e-05F, -3.02457033e-06F, 1.5189201e-07F, -2.99500824e-09F));
  const Batch<T> n = nearest_product(power, 1.0F);
  return scaled(polynomial(power - n, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F,
                           0.00967151299F, 0.00132647261F),
                n);
}

template <Single T> TENON_INLINE Batch<T> erf(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), broadcast(5.0F));
  const Batch<T> near = size * polynomial(size * size, 1.12837911F, -0.376126021F, 0.112831131F,
                                          -0.0268208124F, 0.00508513814F, -0.000653527968F);
  const Batch<T> far =
      simd::fma(normal_tail(size * broadcast(1.41421356F)), broadcast(-2.0F), broadcast(1.0F));
  return with_sign_of(xsimd::select(size < broadcast(0.8F), near, far), x);
}

template <Single T> TENON_INLINE Batch<T> gelu(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), broadcast(normal_tail_end));
  return simd::fma(-size, normal_tail(size), at_least(x, broadcast(0.0F)));
}

} // namespace tenon::inline TENON_ISA::detail::simd
