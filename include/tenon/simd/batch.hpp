// The one wrapper over xsimd. It hides what differs between its versions and instruction sets.
#pragma once

#include <cstring>
#include <type_traits>

#include <xsimd/xsimd.hpp>

#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

template <class T> using Batch = xsimd::batch<T>;
template <class T> using Mask = xsimd::batch_bool<T>;
template <class T> inline constexpr int lanes = static_cast<int>(Batch<T>::size);

static_assert(sizeof(Batch<float>) == register_bytes, "xsimd chose an unexpected architecture");

template <class T, int N> struct RawOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};
/// The compiler's own vector type, for what xsimd lacks: shuffles and vectors below full width.
template <class T, int N = lanes<T>> using Raw = typename RawOf<T, N>::Type;

template <class T> TENON_INLINE Raw<T> to_raw(Batch<T> value) {
  return __builtin_bit_cast(Raw<T>, value.data);
}
template <class T> TENON_INLINE Batch<T> from_raw(Raw<T> value) {
  return __builtin_bit_cast(typename Batch<T>::register_type, value);
}

#if defined(__AVX__) && !defined(__AVX512F__)
/// A mask of the first `count` 32-bit lanes.
TENON_INLINE __m256i first_words(Index count) {
  static constexpr std::int32_t window[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(window + 8 - count));
}

/// Whether `load_words` suits: a constant count that makes at most two pieces.
TENON_INLINE bool loads_in_pieces(Index count) { return __builtin_constant_p(count) && count != 7; }

/// Reads the first `count` 32-bit lanes in the pieces that `store_words` writes. A masked load
/// would wait for such stores to reach the cache.
TENON_INLINE __m256 load_words(const void* from, Index count) {
  const auto* const words = static_cast<const float*>(from);
  if (count == 8) return _mm256_loadu_ps(words);
  const float* const last = words + (count & 4);
  __m128 rest = _mm_setzero_ps();
  if ((count & 2) != 0) rest = _mm_castsi128_ps(_mm_loadu_si64(last));
  if ((count & 1) != 0) {
    float word = 0;
    std::memcpy(&word, last + (count & 2), sizeof word);
    const __m128 single = _mm_set_ss(word);
    rest = (count & 2) != 0 ? _mm_movelh_ps(rest, single) : single;
  }
  return (count & 4) != 0 ? _mm256_set_m128(rest, _mm_loadu_ps(words))
                          : _mm256_zextps128_ps256(rest);
}

/// Writes the first `count` 32-bit lanes in pieces, as a masked store takes AMD's processors a
/// dozen cycles.
TENON_INLINE void store_words(void* to, __m256 value, Index count) {
  auto* place = static_cast<char*>(to);
  const auto write = [&](auto piece, std::size_t bytes) TENON_INLINE_LAMBDA {
    std::memcpy(place, &piece, bytes);
    place += bytes;
  };
  if (count == 8) return write(value, 32);
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    write(rest, 16);
    rest = _mm256_extractf128_ps(value, 1);
  }
  if ((count & 2) != 0) {
    write(_mm_cvtsd_f64(_mm_castps_pd(rest)), 8);
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) write(_mm_cvtss_f32(rest), 4);
}
#endif

template <class T> TENON_INLINE Batch<T> broadcast(T value) { return Batch<T>(value); }
template <class T> TENON_INLINE Batch<T> load(const T* from) {
  return Batch<T>::load_unaligned(from);
}
template <class T> TENON_INLINE void store(T* to, Batch<T> value) { value.store_unaligned(to); }

/// `select(mask, then, otherwise)`, lane by lane.
using xsimd::select;

template <class T> TENON_INLINE bool all_of(Mask<T> mask) { return xsimd::all(mask); }
template <class T> TENON_INLINE bool any_of(Mask<T> mask) { return xsimd::any(mask); }
template <class T> TENON_INLINE bool none_of(Mask<T> mask) { return xsimd::none(mask); }

/// Reads only the first `count` lanes, 0 to all of them; the others are zero.
template <class T> TENON_INLINE Batch<T> load_first(const T* from, Index count) {
#ifdef __AVX512F__
  const unsigned mask = (1U << count) - 1;
  if constexpr (std::is_same_v<T, float>)
    return _mm512_maskz_loadu_ps(static_cast<__mmask16>(mask), from);
  if constexpr (std::is_same_v<T, double>)
    return _mm512_maskz_loadu_pd(static_cast<__mmask8>(mask), from);
#elif defined(__AVX__)
  if constexpr (std::is_floating_point_v<T>)
    if (const Index words = count * (8 / lanes<T>); loads_in_pieces(words))
      return from_raw<T>(__builtin_bit_cast(Raw<T>, load_words(from, words)));
  if constexpr (std::is_same_v<T, float>) return _mm256_maskload_ps(from, first_words(count));
  if constexpr (std::is_same_v<T, double>) return _mm256_maskload_pd(from, first_words(2 * count));
#endif
  T staged[lanes<T>] = {};
  for (int i = 0; i < lanes<T>; ++i)
    if (i < count) staged[i] = from[i];
  return load(staged);
}

/// Writes only the first `count` lanes.
template <class T> TENON_INLINE void store_first(T* to, Batch<T> value, Index count) {
#ifdef __AVX512F__
  const unsigned mask = (1U << count) - 1;
  if constexpr (std::is_same_v<T, float>)
    return _mm512_mask_storeu_ps(to, static_cast<__mmask16>(mask), value);
  if constexpr (std::is_same_v<T, double>)
    return _mm512_mask_storeu_pd(to, static_cast<__mmask8>(mask), value);
#elif defined(__AVX__)
  if constexpr (std::is_floating_point_v<T>)
    return store_words(to, __builtin_bit_cast(__m256, value.data), count * (8 / lanes<T>));
#endif
  T staged[lanes<T>];
  store(staged, value);
  for (int i = 0; i < lanes<T>; ++i)
    if (i < count) to[i] = staged[i];
}

/// `a * b + c`. Under Clang, xsimd 8 leaves this unfused on AVX-512, and 13 and 14 with AVX-VNNI,
/// whose architecture does not derive from `fma3`.
template <class T> TENON_INLINE Batch<T> fma(Batch<T> a, Batch<T> b, Batch<T> c) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<T, double>) return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__) && defined(__AVX__)
  if constexpr (std::is_same_v<T, float>) return _mm256_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<T, double>) return _mm256_fmadd_pd(a, b, c);
#endif
  return xsimd::fma(a, b, c);
}

/// `value` raised to `bound`; a NaN in `value` stays. xsimd's own `max` differs between targets.
template <class T> TENON_INLINE Batch<T> at_least(Batch<T> value, Batch<T> bound) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_max_ps(0xFFFF, bound, value);
#elif defined(__AVX__)
  if constexpr (std::is_same_v<T, float>) return _mm256_max_ps(bound, value);
#elif defined(__SSE2__)
  if constexpr (std::is_same_v<T, float>) return _mm_max_ps(bound, value);
#endif
  return xsimd::select(value < bound, bound, value);
}

/// `value` lowered to `bound`; a NaN in `value` stays.
template <class T> TENON_INLINE Batch<T> at_most(Batch<T> value, Batch<T> bound) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_min_ps(0xFFFF, bound, value);
#elif defined(__AVX__)
  if constexpr (std::is_same_v<T, float>) return _mm256_min_ps(bound, value);
#elif defined(__SSE2__)
  if constexpr (std::is_same_v<T, float>) return _mm_min_ps(bound, value);
#endif
  return xsimd::select(bound < value, bound, value);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
