// Each `Function`, and conversion, on vectors of any element type.
#pragma once

#include <limits>

#include <tenon/simd/functions.hpp>
#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Converts integer lanes by doubling or halving, the steps that compilers have instructions for.
template <class To, class Vector> TENON_INLINE auto resize_lanes(Vector lanes) {
  using From = simd::LaneOf<Vector>;
  constexpr int width = simd::width_of<Vector>;
  // GCC takes nine instructions to widen bools for a selection among floats.
  [[maybe_unused]] constexpr bool is_bytes_to_words =
      std::is_same_v<From, std::uint8_t> && sizeof(To) == 4;
#ifdef __AVX2__
  if constexpr (is_bytes_to_words && width == 8)
    return simd::Raw<To, 8>(
        _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(__builtin_bit_cast(long long, lanes))));
  else
#endif
#ifdef __AVX512F__
      if constexpr (is_bytes_to_words && width == 16)
    return simd::Raw<To, 16>(
        _mm512_maskz_cvtepu8_epi32(0xFFFF, __builtin_bit_cast(__m128i, lanes)));
  else
#endif
      if constexpr (sizeof(To) > 2 * sizeof(From) || 2 * sizeof(To) < sizeof(From)) {
    using Bits = Word<(sizeof(To) > sizeof(From) ? 2 * sizeof(From) : sizeof(From) / 2)>;
    using Step = std::conditional_t<std::is_signed_v<From>, std::make_signed_t<Bits>, Bits>;
    return resize_lanes<To>(resize_lanes<Step>(lanes));
  } else {
    using Result = simd::Raw<To, width>;
    return __builtin_convertvector(lanes, Result);
  }
}

/// The outcome of comparing two vectors, as bools.
template <class Vector> TENON_INLINE Simd<bool, simd::width_of<Vector>> truth_of(Vector mask) {
#ifdef __AVX2__
  if constexpr (sizeof(Vector) == 32 && simd::width_of<Vector> == 8) {
    const auto words = __builtin_bit_cast(__m256i, mask);
    const __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    const __m128i bytes = _mm_abs_epi8(_mm_packs_epi16(halves, halves));
    return load_simd<bool, 8>(&bytes, Constant<8>{});
  }
#endif
  return {resize_lanes<std::uint8_t>(mask) & 1};
}

/// `convert` on every lane.
template <class To, class From, int W> TENON_INLINE Simd<To, W> convert_simd(Simd<From, W> x) {
  using Lanes = typename Simd<To, W>::Lanes;
  constexpr bool from_real = std::is_floating_point_v<From>;
  constexpr bool to_real = std::is_floating_point_v<To>;
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, BFloat16> && std::is_same_v<To, float>) {
    return {__builtin_bit_cast(Lanes, resize_lanes<std::uint32_t>(x.lanes) << 16U)};
#ifdef __AVX512F__
  } else if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float> && W == 16) {
    return {_mm512_maskz_cvtph_ps(0xFFFF, __builtin_bit_cast(__m256i, x.lanes))};
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16> && W == 16) {
    return {__builtin_bit_cast(Lanes, _mm512_maskz_cvtps_ph(0xFFFF, x.lanes, 0))};
#endif
#ifdef __F16C__
  } else if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float> && W == 8) {
    return {_mm256_cvtph_ps(__builtin_bit_cast(__m128i, x.lanes))};
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16> && W == 8) {
    return {__builtin_bit_cast(Lanes, _mm256_cvtps_ph(x.lanes, 0))};
#endif
  } else if constexpr (is_half<From> || is_half<To>) {
    if constexpr (from_real != to_real && sizeof(From) + sizeof(To) == 6) {
      Simd<To, W> result{};
      for (int i = 0; i < W; ++i) result.set(i, convert<To>(x.get(i)));
      return result;
    } else {
      return convert_simd<To>(convert_simd<float>(x));
    }
  } else if constexpr (std::is_same_v<To, bool>) {
    return truth_of(x.lanes != 0);
  } else if constexpr (!from_real && !to_real) {
    return {resize_lanes<To>(x.lanes)};
  } else if constexpr (to_real && sizeof(From) < 4) {
    return convert_simd<To>(convert_simd<std::int32_t>(x));
  } else if constexpr (to_real) {
    return {__builtin_convertvector(x.lanes, Lanes)};
  } else {
    using Limits = std::numeric_limits<To>;
    using Whole = std::conditional_t<sizeof(To) < 4, std::int32_t, To>;
    using Wholes = simd::Raw<Whole, W>;
    const auto low = splat<W>(static_cast<From>(Limits::min())).lanes;
    const auto too_high = x.lanes >= static_cast<From>(Limits::max());
    const auto raised = x.lanes < low ? low : x.lanes;
    const auto safe = (too_high | (x.lanes != x.lanes)) ? decltype(low){} : raised;
    const Wholes ceiling = resize_lanes<Whole>(too_high) & Limits::max();
    return {resize_lanes<To>(__builtin_convertvector(safe, Wholes) | ceiling)};
  }
}

/// Division, remainders and powers, which have no vector instructions. `y` divides only if not 0.
template <Function F, class T> TENON_INLINE constexpr T integer_function(T x, T y) {
  const bool by_minus_one = std::is_signed_v<T> && y == static_cast<T>(-1);
  if constexpr (F == Function::pow) {
    // The reciprocal of anything but 1 and -1 rounds to zero.
    if (std::cmp_less(y, 0) && x != 1 && x != static_cast<T>(-1)) return 0;
    std::uint64_t power = 1;
    auto square = static_cast<std::uint64_t>(+x);
    for (auto rest = static_cast<Word<sizeof(T)>>(y); rest != 0; rest /= 2, square *= square)
      if (rest % 2 == 1) power *= square;
    return static_cast<T>(power);
  } else if constexpr (F == Function::div) {
    return by_minus_one ? static_cast<T>(0 - static_cast<std::uint64_t>(+x))
                        : static_cast<T>(x / y);
  } else {
    const T rest = by_minus_one ? T{0} : static_cast<T>(x % y);
    const bool wraps =
        F == Function::mod && rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(y, 0);
    return wraps ? static_cast<T>(rest + y) : rest;
  }
}

/// Arithmetic is done unsigned, where it wraps.
template <Function F, class T, int W, class... Others>
TENON_INLINE Simd<T, W> compute_integers(Simd<T, W> a, Others... others) {
  using enum Function;
  using Lanes = typename Simd<T, W>::Lanes;
  using Bits = simd::Raw<Word<sizeof(T)>, W>;
  constexpr int top_bit = 8 * sizeof(T) - 1;
  [[maybe_unused]] const Lanes x = a.lanes;
  const Simd<T, W> rest[] = {others..., a};
  [[maybe_unused]] const Lanes y = rest[0].lanes;
  [[maybe_unused]] const Lanes zero{};
  if constexpr (F == neg) return {Lanes(-Bits(x))};
  else if constexpr (F == abs) return {x < zero ? Lanes(-Bits(x)) : x};
  else if constexpr (F == sign) return {Lanes((x < zero) - (x > zero))};
  else if constexpr (F == relu) return {x < zero ? zero : x};
  else if constexpr (F == bit_not) return {std::is_same_v<T, bool> ? x ^ 1 : ~x};
  else if constexpr (F == add) return {Lanes(Bits(x) + Bits(y))};
  else if constexpr (F == sub) return {Lanes(Bits(x) - Bits(y))};
  else if constexpr (F == mul) return {Lanes(Bits(x) * Bits(y))};
  else if constexpr (F == min) return {y < x ? y : x};
  else if constexpr (F == max) return {x < y ? y : x};
  else if constexpr (F == bit_and) return {x & y};
  else if constexpr (F == bit_or) return {x | y};
  else if constexpr (F == bit_xor) return {x ^ y};
  else if constexpr (F == clip)
    return compute_integers<min>(compute_integers<max>(a, rest[0]), rest[1]);
  else if constexpr (F == shift_left)
    return {Bits(y) > top_bit ? zero : Lanes(Bits(x) << (Bits(y) & top_bit))};
  else if constexpr (F == shift_right)
    return {Bits(y) > top_bit ? Lanes(x < zero) : x >> (y & top_bit)};
  else {
    for (int i = 0; i < W; ++i)
      if (F == pow || y[i] != 0) a.lanes[i] = integer_function<F, T>(x[i], y[i]);
    return a;
  }
}

template <Function F, class Vector, class... Other>
TENON_INLINE auto compare(Vector x, Other... y) {
  using enum Function;
  [[maybe_unused]] constexpr auto largest = std::numeric_limits<simd::LaneOf<Vector>>::max();
  if constexpr (F == is_nan) return truth_of(x != x);
  else if constexpr (F == is_inf) return truth_of((x > largest) | (x < -largest));
  else if constexpr (F == equal) return truth_of(x == y...);
  else if constexpr (F == less) return truth_of(x < y...);
  else return truth_of(x <= y...);
}

template <Function F, class T, int W, class... Others>
  requires(F != Function::where)
TENON_INLINE auto compute(Simd<T, W> x, Others... others) {
  using enum Function;
  if constexpr (is_half<T>) {
    const auto wide = compute<F>(convert_simd<float>(x), convert_simd<float>(others)...);
    if constexpr (gives_bool(F)) return wide;
    else return convert_simd<T>(wide);
  } else if constexpr (gives_bool(F)) return compare<F>(x.lanes, others.lanes...);
  else if constexpr (!std::is_floating_point_v<T>) return compute_integers<F>(x, others...);
  // These need not widen a narrow vector.
  else if constexpr (F == add) return Simd<T, W>{(x.lanes + ... + others.lanes)};
  else if constexpr (F == sub) return Simd<T, W>{(x.lanes - ... - others.lanes)};
  else if constexpr (F == mul) return Simd<T, W>{(x.lanes * ... * others.lanes)};
  else if constexpr (F == div) return Simd<T, W>{(x.lanes / ... / others.lanes)};
  else return to_simd<W>(apply<F>(to_batch(x), to_batch(others)...));
}

template <Function F, class T, int W>
  requires(F == Function::where)
TENON_INLINE Simd<T, W> compute(Simd<bool, W> condition, Simd<T, W> then, Simd<T, W> otherwise) {
  return {resize_lanes<Word<sizeof(T)>>(condition.lanes) != 0 ? then.lanes : otherwise.lanes};
}

/// The same where only the first `count` lanes matter, as each may be a call of the C library.
template <Function F, class T, int W, class... Others>
TENON_INLINE auto compute_first([[maybe_unused]] Index count, Simd<T, W> x, Others... others) {
  if constexpr (std::is_floating_point_v<T> && is_always_library<F, T>) {
    if (count < simd::lanes<T>) {
      TENON_UNROLLED
      for (int i = 0; i < W; ++i)
        if (i < count) x.lanes[i] = library_function<F, T>(x.lanes[i], others.lanes[i]...);
      return x;
    }
  }
  return compute<F>(x, others...);
}

/// Whether the first `count` lanes of `F(x, y)` divide an integer by zero.
template <Function F, class T, int W>
TENON_INLINE bool divides_by_zero([[maybe_unused]] Simd<T, W> x, [[maybe_unused]] Simd<T, W> y,
                                  [[maybe_unused]] Index count) {
  bool found = false;
  if constexpr (std::is_integral_v<T> && F >= Function::div && F <= Function::pow)
    for (int i = 0; i < W && i < count; ++i)
      found |= F == Function::pow ? x.get(i) == 0 && std::cmp_less(y.get(i), 0) : y.get(i) == 0;
  return found;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
