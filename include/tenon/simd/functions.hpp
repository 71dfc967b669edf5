// Each `Function` from floating-point numbers to floating-point numbers, on SIMD batches or
// the other vectors that simd/math.hpp takes.
#pragma once

#include <cmath>

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/core/function.hpp>
#include <tenon/simd/trigonometry.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The functions that go through the C library lane by lane: the rare ones, and those of doubles.
template <Function F, class T> T library_function(T x) {
  using enum Function;
  if constexpr (F == exp) return std::exp(x);
  else if constexpr (F == log) return std::log(x);
  else if constexpr (F == expm1) return std::expm1(x);
  else if constexpr (F == log1p) return std::log1p(x);
  else if constexpr (F == sin) return std::sin(x);
  else if constexpr (F == cos) return std::cos(x);
  else if constexpr (F == tan) return std::tan(x);
  else if constexpr (F == asin) return std::asin(x);
  else if constexpr (F == acos) return std::acos(x);
  else if constexpr (F == atan) return std::atan(x);
  else if constexpr (F == sinh) return std::sinh(x);
  else if constexpr (F == cosh) return std::cosh(x);
  else if constexpr (F == tanh) return std::tanh(x);
  else if constexpr (F == asinh) return std::asinh(x);
  else if constexpr (F == acosh) return std::acosh(x);
  else if constexpr (F == atanh) return std::atanh(x);
  else if constexpr (F == erf) return std::erf(x);
  else if constexpr (F == sigmoid) return std::exp(lesser<T>(x, 0)) / (1 + std::exp(-std::abs(x)));
  else if constexpr (F == softplus) return greater_of<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
  else if constexpr (F == gelu) return x / 2 * std::erfc(x * T(-0.70710678118654752));
  else static_assert(sizeof(T) == 0, "not a function of one floating-point number");
}

/// `std::fmod`, which some libraries work out a bit at a time. For floats with a modest quotient,
/// doubles give it exactly.
template <class T> T remainder_toward_zero(T x, T y) {
  if constexpr (simd::Single<T>) {
    if (std::abs(y) < 0x1p100F && std::abs(x) < std::abs(y) * 0x1p24F) {
      const auto quotient = static_cast<std::int32_t>(static_cast<double>(x) / y);
      return std::copysign(static_cast<T>(x - quotient * static_cast<double>(y)), x);
    }
  }
  return std::fmod(x, y);
}

template <Function F, class T> T library_function(T x, T y) {
  if constexpr (F == Function::pow) return std::pow(x, y);
  else if constexpr (F == Function::atan2) return std::atan2(x, y);
  else if constexpr (F == Function::fmod) return remainder_toward_zero(x, y);
  else {
    static_assert(F == Function::mod, "not a function of two floating-point numbers");
    const T rest = remainder_toward_zero(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  }
}

/// Whether `apply` is `library_function` on each lane. It may be for others too.
template <Function F, class T>
inline constexpr bool is_always_library =
    is_between(F, Function::mod, Function::pow) ||
    (std::is_same_v<T, double> &&
     (is_between(F, Function::exp, Function::erf) || F == Function::atan2));

template <Function F, class T, class... Others>
TENON_KERNEL simd::Batch<T> lane_by_lane(simd::Batch<T> x, Others... others) {
  simd::Raw<T> result = simd::to_raw(x);
  for (int i = 0; i < simd::lanes<T>; ++i)
    result[i] = library_function<F, T>(result[i], simd::to_raw(others)[i]...);
  return simd::from_raw<T>(result);
}

/// `result`, but the C library's value in the lanes that are `rare`.
template <Function F, class T>
TENON_INLINE simd::Batch<T> unless_rare(simd::Mask<T> rare, simd::Batch<T> result,
                                        simd::Batch<T> x) {
  if (simd::none_of<T>(rare)) [[likely]]
    return result;
  return simd::select(rare, lane_by_lane<F>(x), result);
}

template <Function F, class V> TENON_INLINE V circular(V x) {
  using simd::absolute;
  const simd::QuarterTurns<V> angle(x);
  V result = angle.sine(F == Function::cos ? 1 : 0);
  if constexpr (F == Function::tan) result = result / angle.sine(1);
  return unless_rare<F>(V(simd::largest_reduced_angle) < absolute(x), result, x);
}

/// `Function::none` is the identity, so that an epilogue without an activation needs no branch.
template <Function F, class V> TENON_INLINE V apply(V x) {
  using enum Function;
  using namespace simd;
  using T = typename V::value_type;
  constexpr bool single = Single<T>;
  [[maybe_unused]] const V zero(T{0});
  [[maybe_unused]] const V one(T{1});
  if constexpr (F == none) return x;
  else if constexpr (F == neg) return negated(x);
  else if constexpr (F == abs) return absolute(x);
  else if constexpr (F == sign) return select(x > zero, one, select(x < zero, V(T{-1}), x));
  else if constexpr (F == sqrt) return square_root(x);
  else if constexpr (F == relu) return at_least(x, zero);
  else if constexpr (F == floor) return rounded<Toward::below>(x);
  else if constexpr (F == ceil) return rounded<Toward::above>(x);
  else if constexpr (F == round) return rounded<Toward::even>(x);
  else if constexpr (F == exp && single) return simd::exp(x);
  else if constexpr (F == log && single) return simd::log(x);
  else if constexpr (F == expm1 && single) return simd::expm1(x);
  else if constexpr (F == log1p && single) return simd::log1p(x);
  else if constexpr ((F == sin || F == cos || F == tan) && single) return circular<F>(x);
  else if constexpr (F == asin && single) return simd::asin(x);
  else if constexpr (F == acos && single) return simd::acos(x);
  else if constexpr (F == atan && single) return simd::atan2(x, one);
  else if constexpr (F == tanh && single) return simd::tanh(x);
  else if constexpr (F == erf && single) return simd::erf(x);
  else if constexpr (F == sigmoid && single) return simd::sigmoid(x);
  else if constexpr (F == softplus && single) return simd::softplus(x);
  else if constexpr (F == gelu && single) return simd::gelu(x);
  else if constexpr (F == silu && single) return times_sigmoid(x, x);
  else if constexpr (F == silu) return x * apply<sigmoid>(x);
  else if constexpr (F == gelu_tanh) {
    // (1 + tanh u) / 2 is the sigmoid of 2u.
    constexpr double slope = 1.5957691216057308;
    const V twice = x * polynomial(x * x, T(slope), T(slope * 0.044715));
    if constexpr (single) return times_sigmoid(x, twice);
    else return x * apply<sigmoid>(twice);
  } else if constexpr (F == hard_swish) {
    return x * at_most(at_least(polynomial(x, T(0.5), T{1} / 6), zero), one);
  } else return lane_by_lane<F>(x);
}

template <Function F, class V> TENON_INLINE V apply(V x, V y) {
  using enum Function;
  using namespace simd;
  if constexpr (F == add) return x + y;
  else if constexpr (F == sub) return x - y;
  else if constexpr (F == mul) return x * y;
  else if constexpr (F == div) return x / y;
  else if constexpr (F == atan2 && Single<typename V::value_type>) return simd::atan2(x, y);
  // Of two zeros these give the second, as the reference loops do.
  else if constexpr (F == min) return select(x == x, at_most(y, x), x);
  else if constexpr (F == max) return select(x == x, at_least(y, x), x);
  else return lane_by_lane<F>(x, y);
}

/// A bound that is NaN bounds nothing.
template <Function F, class V> TENON_INLINE V apply(V x, V low, V high) {
  static_assert(F == Function::clip, "not a function of three floating-point numbers");
  using namespace simd;
  return at_most(at_least(x, low), high);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
