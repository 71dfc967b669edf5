// Transcendental functions of floats, right to a few units in the last place.
//
// They stay right under -ffast-math, which xsimd's do not. The polynomials are weighted minimax
// fits. Each is written for any vector type `V` that has the primitives which come first here. The
// JIT's vectors have their own, found by argument-dependent lookup, which write instructions.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>

#include <tenon/simd/batch.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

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
#elif defined(__aarch64__)
  // xsimd 8 refines an estimate, which misses exact roots and is NaN at infinity.
  if constexpr (Single<T>) return vsqrtq_f32(x);
  else return vsqrtq_f64(x);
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

template <class T> TENON_INLINE Batch<T> multiply_add(Batch<T> a, Batch<T> b, Batch<T> c) {
  return simd::fma(a, b, c);
}
template <class T> TENON_INLINE Batch<T> absolute(Batch<T> x) { return xsimd::abs(x); }
template <class T> TENON_INLINE Batch<T> negated(Batch<T> x) { return from_raw<T>(-to_raw(x)); }
template <class T> TENON_INLINE Batch<T> square_root(Batch<T> x) { return simd::sqrt(x); }

template <Single T> TENON_INLINE Raw<std::uint32_t> bits_of(Batch<T> x) {
  return __builtin_bit_cast(Raw<std::uint32_t>, x.data);
}
TENON_INLINE Batch<float> from_bits(Raw<std::uint32_t> bits) {
  return from_raw<float>(__builtin_bit_cast(Raw<float>, bits));
}

// Whole numbers are held in two's complement.
template <Single T> TENON_INLINE Raw<std::uint32_t> to_whole(Batch<T> x) {
  return Raw<std::uint32_t>(__builtin_convertvector(to_raw(x), Raw<std::int32_t>));
}
TENON_INLINE Batch<float> from_whole(Raw<std::uint32_t> n) {
  return from_raw<float>(__builtin_convertvector(Raw<std::int32_t>(n), Raw<float>));
}
TENON_INLINE Raw<std::uint32_t> shifted_down(Raw<std::uint32_t> n, int places) {
  return Raw<std::uint32_t>(Raw<std::int32_t>(n) >> places);
}

/// `lowest + x * (next + x * ...)`.
template <class V, class T, class... Higher>
TENON_INLINE V polynomial(V x, T lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) return V(lowest);
  else return multiply_add(polynomial(x, higher...), x, V(lowest));
}

/// `magnitude`, which is not negative, with the sign of `x`.
template <class V> TENON_INLINE V with_sign_of(V magnitude, V x) {
  return from_bits(bits_of(magnitude) | (bits_of(x) & 0x80000000U));
}

/// 2^n for a whole `n` in the range of normal exponents, and zero for -127.
template <class Whole> TENON_INLINE auto power_of_two(Whole n) {
  return from_bits((n + 127U) << 23U);
}

/// The integer `n` nearest to `x * factor`, which is below 2^22.
template <class V> class NearestInteger {
public:
  TENON_INLINE explicit NearestInteger(V x) : shifted_(pinned(x + V(shift))) {}
  TENON_INLINE NearestInteger(V x, float factor)
      : shifted_(pinned(multiply_add(x, V(factor), V(shift)))) {}

  TENON_INLINE V value() const { return pinned(shifted_ - V(shift)); }
  TENON_INLINE V as_power_of_two() const { return power_of_two(bits_of(shifted_)); }

private:
  /// Adding this rounds the fraction away, and leaves `n` in the lowest bits.
  static constexpr float shift = 0x1.8p23F;
  V shifted_;
};

/// `value * 2^n` for a whole `n` within 250 of zero, overflowing and underflowing properly.
template <class V> TENON_INLINE V scaled(V value, V n) {
  const auto whole = to_whole(n);
  const auto half = shifted_down(whole, 1);
  return pinned(value * power_of_two(half)) * power_of_two(whole - half);
}
#ifdef __AVX512F__
TENON_INLINE Batch<float> scaled(Batch<float> value, Batch<float> n) {
  return _mm512_maskz_scalef_ps(0xFFFF, value, n);
}
#endif

// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F;
inline constexpr float ln2_low = 0x1.7f7d1cp-20F;
inline constexpr float log2_e = 1.44269504F;

/// `x - n ln 2`.
template <class V> TENON_INLINE V minus_ln2_times(V x, V n) {
  return multiply_add(n, V(-ln2_low), pinned(multiply_add(n, V(-ln2_high), x)));
}

/// e^x within half of ln 2 of zero.
template <class V> TENON_INLINE V exp_near_zero(V x) {
  return polynomial(x, 1.0F, 0.999999702F, 0.499991506F, 0.166676372F, 0.0418979637F,
                    0.0082903076F);
}

/// e^x for x of at most 89.
template <class V> TENON_INLINE V exp_bounded(V x) {
  x = at_least(x, V(-104.0F));
  const V n = NearestInteger(x, log2_e).value();
  return scaled(exp_near_zero(minus_ln2_times(x, n)), n);
}

template <class V> TENON_INLINE V exp(V x) { return exp_bounded(at_most(x, V(89.0F))); }

inline constexpr float exp2_floor = -127;

/// 2^x for x from `exp2_floor` to 127. It is zero at that floor, which spares later steps most
/// subnormal numbers.
template <class V> TENON_INLINE V exp2_bounded(V x) {
  const NearestInteger n(x);
  return n.as_power_of_two() * polynomial(x - n.value(), 1.0F, 0.693147004F, 0.240222424F,
                                          0.0555073358F, 0.00967151299F, 0.00132647261F);
}

template <class V> TENON_INLINE V log(V x) {
  using Limits = std::numeric_limits<float>;
  const V zero(0.0F);
  const auto subnormal = x < V(Limits::min());
  const V normal = select(subnormal, x * V(0x1p23F), x);

  // normal = 2^e (1 + f), with 1 + f between the square roots of a half and of two.
  constexpr std::uint32_t root_half = 0x3F3504F3U;
  const auto bits = bits_of(normal) - root_half;
  const V e = from_whole(shifted_down(bits, 23)) - select(subnormal, V(23.0F), zero);
  const V f = pinned(from_bits((bits & 0x7FFFFFU) + root_half) - V(1.0F));
  const V series = polynomial(f, -0.499999911F, 0.333339512F, -0.250017554F, 0.199620724F,
                              -0.165705085F, 0.149179757F, -0.143075168F, 0.0873482972F);
  V result = minus_ln2_times(pinned(multiply_add(f * f, series, f)), -e);

  result = select(x <= V(Limits::max()), result, x);
#if !__FINITE_MATH_ONLY__
  result = select(x < zero, V(Limits::quiet_NaN()), result);
  result = select(x == zero, V(-Limits::infinity()), result);
#endif
  return result;
}

/// What the sum rounds away is added back, times the slope of the logarithm.
template <class V> TENON_INLINE V log1p(V x) {
  const V total = pinned(x + V(1.0F));
  const V lost = select(x < V(0x1p24F), x - pinned(total - V(1.0F)), V(0.0F));
  return select(total == V(1.0F), x, simd::log(total) + lost / at_least(total, V(0.5F)));
}

/// e^x - 1 within half of ln 2 of zero.
template <class V> TENON_INLINE V expm1_near_zero(V x) {
  const V series =
      polynomial(x, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836651865F, 0.00138825213F);
  return pinned(multiply_add(x * x, series, x));
}

/// It is worked out halved, as 2^n overflows before the result does.
template <class V> TENON_INLINE V expm1(V x) {
  const V bounded = at_least(at_most(x, V(89.0F)), V(-20.0F));
  const V n = NearestInteger(bounded, log2_e).value();
  const V scale = power_of_two(to_whole(n) - 1U);
  const V half = pinned(
      multiply_add(expm1_near_zero(minus_ln2_times(bounded, n)), scale, pinned(scale - V(0.5F))));
  return select(absolute(x) < V(0x1p-24F), x, half + half);
}

/// As t / (t + 2) with t = e^2|x| - 1, which loses nothing near zero.
template <class V> TENON_INLINE V tanh(V x) {
  const V twice = at_most(absolute(x + x), V(20.0F));
  const NearestInteger n(twice, log2_e);
  const V rest = expm1_near_zero(minus_ln2_times(twice, n.value()));
  const V scale = n.as_power_of_two();
  const V t = pinned(multiply_add(rest, scale, pinned(scale - V(1.0F))));
  return with_sign_of(t / (t + V(2.0F)), x);
}

/// The angle in the first octant, reflected into the point's own.
template <class V> TENON_INLINE V atan2(V y, V x) {
  const V zero(0.0F);
  const V one(1.0F);
  const auto is_steep = absolute(x) < absolute(y);
  const V low = absolute(select(is_steep, x, y));
  const V high = absolute(select(is_steep, y, x));
  const V t = select(low == high, select(high == zero, zero, one), low / high);
  const V square = t * t;
  const V series = polynomial(square, -0.333331525F, 0.199937731F, -0.142110556F, 0.106660038F,
                              -0.0755221173F, 0.0432118252F, -0.0163679048F, 0.00292068603F);
  V angle = pinned(multiply_add(t * square, series, t));
  angle = select(is_steep, V(1.57079637F) - angle, angle);
  return with_sign_of(select(with_sign_of(one, x) < zero, V(3.14159274F) - angle, angle), y);
}

/// `factor / (1 + e^-x)`, and `vanished` where e^-x overflows.
template <class V> TENON_INLINE V over_one_plus_exp(V factor, V x, V vanished) {
  const V exponent = at_least(negated(x), V(-30.0F));
  const NearestInteger n(exponent, log2_e);
  const V rest = exp_near_zero(minus_ln2_times(exponent, n.value()));
  return select(x < V(-88.0F), vanished, factor / multiply_add(rest, n.as_power_of_two(), V(1.0F)));
}

template <class V> TENON_INLINE V sigmoid(V x) { return over_one_plus_exp(V(1.0F), x, V(0.0F)); }

/// As the product is, this is NaN for an infinite `factor` where the sigmoid is zero.
template <class V> TENON_INLINE V times_sigmoid(V factor, V x) {
  return over_one_plus_exp(factor, x, factor * V(0.0F));
}

/// As max(x, 0) + log(1 + e^-|x|).
template <class V> TENON_INLINE V softplus(V x) {
  const V small = exp_bounded(-absolute(x));
  const V series =
      polynomial(small, 1.0F, -0.499999315F, 0.33330512F, -0.249585867F, 0.196953997F,
                 -0.153553933F, 0.106805496F, -0.0576643869F, 0.0202045552F, -0.00331846578F);
  return multiply_add(small, series, at_least(x, V(0.0F)));
}

/// Where the fit of the normal distribution's tail reaches `exp2_floor`.
inline constexpr float normal_tail_end = 10.224F;

/// The chance that a standard normal variable exceeds `x`, for x from 0 to `normal_tail_end`. Its
/// logarithm is fitted, closely where the chance is large enough to matter beside one.
template <class V> TENON_INLINE V normal_tail(V x) {
  // Two short polynomials take less time than one long one.
  const V square = x * x;
  const V low = polynomial(x, -1.0F, -1.15110695F, -0.459190965F, -0.0525538251F);
  const V high = polynomial(x, 0.00715285959F, -0.000209355479F, -0.000154778696F, 3.25059009e-05F,
                            -2.24179121e-06F);
  return exp2_bounded(pinned(multiply_add(high, square * square, low)));
}

template <class V> TENON_INLINE V erf(V x) {
  const V size = at_most(absolute(x), V(5.0F));
  const V near = size * polynomial(size * size, 1.12837911F, -0.376126021F, 0.112831131F,
                                   -0.0268208124F, 0.00508513814F, -0.000653527968F);
  const V far = multiply_add(normal_tail(size * V(1.41421356F)), V(-2.0F), V(1.0F));
  return with_sign_of(select(size < V(0.8F), near, far), x);
}

/// Minus infinity meets a tail of zero, and gives NaN as it does in the definition.
template <class V> TENON_INLINE V gelu(V x) {
  const V size = absolute(at_most(x, V(normal_tail_end)));
  return multiply_add(-size, normal_tail(at_most(size, V(normal_tail_end))), at_least(x, V(0.0F)));
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
