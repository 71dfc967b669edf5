// What register tiles need beyond xsimd.
#pragma once

#include <cstdint>

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/simd/batch.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

/// `load_first` for a count that is usually all the lanes. A count known during compilation to be
/// a narrower vector's uses that, as a masked access is slow wherever the full width would cross a
/// cache line.
template <class T> TENON_INLINE Batch<T> load_up_to(const T* from, Index count) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) {
    if (__builtin_constant_p(count) && count == 8)
      return _mm512_castpd_ps(
          _mm512_maskz_insertf64x4(0xFF, __m512d{}, _mm256_castps_pd(_mm256_loadu_ps(from)), 0));
    if (__builtin_constant_p(count) && count == 4)
      return _mm512_zextps128_ps512(_mm_loadu_ps(from));
  }
#elif defined(__AVX__)
  if constexpr (std::is_same_v<T, float>)
    if (__builtin_constant_p(count) && count == 4)
      return _mm256_zextps128_ps256(_mm_loadu_ps(from));
#endif
  if ((!has_lane_masks || __builtin_constant_p(count)) && count == lanes<T>) [[likely]]
    return load(from);
  return load_first(from, count);
}

template <class T> TENON_INLINE void store_up_to(T* to, Batch<T> value, Index count) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float>) {
    const Raw<T> all = to_raw(value);
    if (__builtin_constant_p(count) && count == 8)
      return _mm256_storeu_ps(to, __builtin_shufflevector(all, all, 0, 1, 2, 3, 4, 5, 6, 7));
    if (__builtin_constant_p(count) && count == 4)
      return _mm_storeu_ps(to, __builtin_shufflevector(all, all, 0, 1, 2, 3));
  }
#endif
  if ((!has_lane_masks || __builtin_constant_p(count)) && count == lanes<T>) [[likely]]
    return store(to, value);
  store_first(to, value, count);
}

/// `factor * b + c`, which NEON does by lane, without a broadcast.
template <class T> TENON_INLINE Batch<T> fma_scalar(T factor, Batch<T> b, Batch<T> c) {
#ifdef __aarch64__
  if constexpr (std::is_same_v<T, float>) return vfmaq_n_f32(c, b, factor);
  if constexpr (std::is_same_v<T, double>) return vfmaq_n_f64(c, b, factor);
#endif
  return fma(broadcast(factor), b, c);
}

/// Fills each aligned group of lanes with one of its members. It needs `has_lane_choice`.
template <class T> class LaneChoice {
public:
  /// `group` is a power of two.
  TENON_INLINE LaneChoice(Index group, Index member) {
    static constexpr std::int32_t counting[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    constexpr int words = lanes<float> / lanes<T>;
    std::memcpy(&sources_, counting, sizeof(sources_));
    sources_ = (sources_ & static_cast<std::int32_t>(-group * words | (words - 1))) +
               static_cast<std::int32_t>(member * words);
  }

  TENON_INLINE Batch<T> operator()(Batch<T> value) const {
#ifdef __AVX512F__
    const __m512 chosen = _mm512_maskz_permutexvar_ps(0xFFFF, __builtin_bit_cast(__m512i, sources_),
                                                      __builtin_bit_cast(__m512, value.data));
    value = from_raw<T>(__builtin_bit_cast(Raw<T>, chosen));
#elif defined(__AVX2__)
    const __m256 chosen = _mm256_permutevar8x32_ps(__builtin_bit_cast(__m256, value.data),
                                                   __builtin_bit_cast(__m256i, sources_));
    value = from_raw<T>(__builtin_bit_cast(Raw<T>, chosen));
#endif
    return value;
  }

private:
  Raw<std::int32_t, lanes<float>> sources_{};
};

/// Keeps a loaded value in a register. GCC would otherwise load it again for each use.
template <class T> TENON_INLINE Batch<T> in_register(Batch<T> value) {
#if defined(__x86_64__) && !defined(__clang__)
  typename Batch<T>::register_type bits = value;
  asm("" : "+v"(bits));
  return bits;
#else
  return value;
#endif
}

/// Hides a running offset from the optimiser, which would otherwise compute each of an unrolled
/// loop's offsets ahead and spill them.
template <class Offset> TENON_INLINE Offset opaque(Offset offset) {
#ifndef __aarch64__ // which has registers to spare
  asm("" : "+r"(offset));
#endif
  return offset;
}

/// An address to prefetch is an integer, as it may lie outside any object.
TENON_INLINE std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

TENON_INLINE void prefetch_to_l1(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3); // NOLINT(*-no-int-to-ptr)
}

TENON_INLINE void prefetch_to_l2(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); // NOLINT(*-no-int-to-ptr)
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
