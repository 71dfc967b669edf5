// Arithmetic on 8-bit and 16-bit integers, which xsimd lacks: dot products, and rounding to bytes.
#pragma once

#include <tenon/simd/byte_dot.hpp>
#include <tenon/simd/lanes.hpp>
#include <tenon/simd/tile.hpp>

#ifndef __aarch64__
#include <cpuid.h>
#include <tmmintrin.h>
#endif

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

// Unsigned, so that sums wrap. The functions below say where they read a lane as signed.
using Bytes = Raw<std::uint8_t>;
using Shorts = Raw<std::uint16_t>;
using Words = Raw<std::uint32_t>;

template <class Vector> TENON_INLINE Vector load_raw(const void* from) {
  return load_element<Vector>(from);
}
template <class Vector> TENON_INLINE void store_raw(void* to, Vector value) {
  std::memcpy(to, &value, sizeof(value));
}

/// The low bits of `value` in every lane.
template <class Vector, class T> TENON_INLINE Vector repeated(T value) {
  return Vector{} + static_cast<LaneOf<Vector>>(value);
}

/// Reads `count` bytes, or a whole vector if there are more. The other lanes are zero.
TENON_INLINE Bytes load_bytes(const void* from, Index count) {
  if (count >= register_bytes) [[likely]]
    return load_raw<Bytes>(from);
  Bytes value{};
  std::memcpy(&value, from, static_cast<std::size_t>(count));
  return value;
}

/// Writes `count` bytes, or the whole vector if that is fewer. A part is written in halves,
/// quarters and so on, which is several times as fast as a call of `memcpy`.
template <class Vector> TENON_INLINE void store_bytes(std::uint8_t* to, Vector value, Index count) {
  constexpr int half = width_of<Vector> / 2;
  if (count >= 2 * half) return store_raw(to, value);
  if constexpr (half <= 4) {
    auto bits = __builtin_bit_cast(std::uint64_t, value);
    for (Index i = 0; i < count; ++i, bits >>= 8U) to[i] = static_cast<std::uint8_t>(bits);
  } else {
    auto rest = lanes_from<0>(value, LaneList<half>{});
    const bool has_half = count >= half;
    if (has_half) {
      store_raw(to, rest);
      rest = lanes_from<half>(value, LaneList<half>{});
    }
    store_bytes(has_half ? to + half : to, rest, has_half ? count - half : count);
  }
}

template <class Vector> TENON_INLINE Vector clamp_lanes(Vector value, Vector low, Vector high) {
  const Vector raised = value < low ? low : value;
  return high < raised ? high : raised;
}

/// Ends an expression, so that the compiler cannot fuse a product with the sum after it, and round
/// differently from one processor to the next.
template <class T> TENON_INLINE Batch<T> unfused(Batch<T> product) {
  typename Batch<T>::register_type bits = product;
#ifdef __aarch64__
  asm("" : "+w"(bits));
#else
  asm("" : "+v"(bits));
#endif
  return bits;
}

/// `a / b`, correctly rounded. On ARM, xsimd 8 multiplies by a refined estimate of the reciprocal.
template <class T> TENON_INLINE Batch<T> exact_quotient(Batch<T> a, Batch<T> b) {
  return from_raw<T>(to_raw(a) / to_raw(b));
}

/// The even and the odd bytes, as signed 16-bit lanes.
TENON_INLINE Shorts even_signed_bytes(Words bytes) {
  return Shorts(Raw<std::int16_t>(Shorts(bytes) << 8U) >> 8);
}
TENON_INLINE Shorts odd_signed_bytes(Words bytes) { return Shorts(Raw<std::int16_t>(bytes) >> 8); }

/// Signed lanes as floats.
template <class Vector> TENON_INLINE Batch<float> to_floats(Vector words) {
  return from_raw<float>(__builtin_convertvector(Raw<std::int32_t>(words), Raw<float>));
}

#ifdef __aarch64__

inline bool finds_direct_dot() { return false; }

/// Each 32-bit lane gets the sum of the products of its two signed halves.
TENON_INLINE Words multiply_shorts(Shorts a, Shorts b) {
  const auto x = int16x8_t(a);
  const auto y = int16x8_t(b);
  return Words(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

/// The products of bytes, added in pairs. They must fit 16 bits.
TENON_INLINE Shorts multiply_bytes(Words left, Words right) {
  const auto x = int8x16_t(left);
  const auto y = int8x16_t(right);
  return Shorts(vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y)));
}

/// `sums` plus the two signed halves of each lane.
TENON_INLINE Words add_halves(Words sums, Shorts halves) {
  return Words(vpadalq_s16(int32x4_t(sums), int16x8_t(halves)));
}

template <ByteDot Dot> TENON_INLINE Words dot_bytes(Words sums, Words left, Words right) {
  const auto x = int8x16_t(left);
  const auto y = int8x16_t(right);
#ifdef __ARM_FEATURE_DOTPROD
  if constexpr (Dot == ByteDot::direct) return Words(vdotq_s32(int32x4_t(sums), x, y));
#endif
  return sums + Words(vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                 vpaddlq_s16(vmull_high_s8(x, y))));
}

template <class Vector>
TENON_INLINE Vector dot_joined(Vector sums, const Vector (&left)[2], Vector first, Vector second) {
  const int8x16_t x[] = {int8x16_t(left[0]), int8x16_t(left[1])};
  const int8x16_t y[] = {int8x16_t(first), int8x16_t(second)};
  const int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(x[0]), vget_low_s8(y[0])), vget_low_s8(x[1]),
                                 vget_low_s8(y[1]));
  const int16x8_t high = vmlal_high_s8(vmull_high_s8(x[0], y[0]), x[1], y[1]);
  return add_halves(sums, Shorts(vpaddq_s16(low, high)));
}

/// The nearest integers, with ties to even, plus `offset`, saturated to unsigned bytes.
TENON_INLINE Bytes round_to_bytes(const Batch<float> (&x)[4], Shorts offset) {
  const auto half = [&](int i) TENON_INLINE_LAMBDA {
    const int16x8_t whole =
        vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(x[i])), vcvtnq_s32_f32(x[i + 1]));
    return vqaddq_s16(whole, int16x8_t(offset));
  };
  return Bytes(vqmovun_high_s16(vqmovun_s16(half(0)), half(2)));
}

/// Whether `round_to_bytes` gives 0 for NaN.
inline constexpr bool rounds_nan_to_zero = false;

/// A bit for each lane that is not zero.
TENON_INLINE unsigned nonzero_lanes(Words value) {
  return vaddvq_u32(uint32x4_t(Words(value != 0) & Words{1, 2, 4, 8}));
}

/// `a - b`, or zero where that is negative.
TENON_INLINE Bytes excess_over(Bytes a, Bytes b) {
  return Bytes(vqsubq_u8(uint8x16_t(a), uint8x16_t(b)));
}

#else

/// Whether this processor has the VNNI that fits the registers; see `may_find_direct_dot`.
inline bool finds_direct_dot() {
  static const bool found = [] {
    constexpr bool is_avx512 = register_bytes == 64;
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (__get_cpuid_count(7, is_avx512 ? 0 : 1, &a, &b, &c, &d) == 0) return false;
    return (is_avx512 ? c & bit_AVX512VNNI : a & bit_AVXVNNI) != 0;
  }();
  return found;
}

/// The instructions that work within each 128 bits.
enum class Lanewise : std::uint8_t { byte_products, short_products, to_shorts, to_bytes, excess };

#define TENON_LANEWISE(Register, prefix)                                                           \
  template <Lanewise Which> TENON_INLINE Register instruction(Register a, Register b) {            \
    if constexpr (Which == Lanewise::byte_products) return prefix##_maddubs_epi16(a, b);           \
    else if constexpr (Which == Lanewise::short_products) return prefix##_madd_epi16(a, b);        \
    else if constexpr (Which == Lanewise::to_shorts) return prefix##_packs_epi32(a, b);            \
    else if constexpr (Which == Lanewise::to_bytes) return prefix##_packus_epi16(a, b);            \
    else return prefix##_subs_epu8(a, b);                                                          \
  }
TENON_LANEWISE(__m128i, _mm)
#ifdef __AVX2__
TENON_LANEWISE(__m256i, _mm256)
#endif
#ifdef __AVX512BW__
TENON_LANEWISE(__m512i, _mm512)
#endif
#undef TENON_LANEWISE

/// AVX without AVX2, and AVX-512 without BW, have them only for half a register.
#if defined(__AVX512F__) ? defined(__AVX512BW__) : defined(__AVX2__) || !defined(__AVX__)
inline constexpr bool has_whole_integers = true;
#else
inline constexpr bool has_whole_integers = false;
#endif

template <Lanewise Which, class Result, class Vector, int... I>
TENON_INLINE Result lanewise(Vector a, Vector b, std::integer_sequence<int, I...> /*all*/) {
  const auto x = Raw<long long, sizeof...(I)>(a);
  const auto y = Raw<long long, sizeof...(I)>(b);
  if constexpr (has_whole_integers) {
    return Result(instruction<Which>(x, y));
  } else {
    constexpr int half = sizeof...(I) / 2;
    constexpr LaneList<half> part;
    return Result(__builtin_shufflevector(
        instruction<Which>(lanes_from<0>(x, part), lanes_from<0>(y, part)),
        instruction<Which>(lanes_from<half>(x, part), lanes_from<half>(y, part)), I...));
  }
}

template <Lanewise Which, class Result, class Vector>
TENON_INLINE Result lanewise(Vector a, Vector b) {
  return lanewise<Which, Result>(a, b, LaneList<sizeof(Vector) / 8>{});
}

/// Each 32-bit lane gets the sum of the products of its two signed halves.
template <class Vector> TENON_INLINE Words multiply_shorts(Vector a, Vector b) {
  return lanewise<Lanewise::short_products, Words>(a, b);
}

/// The products of unsigned and signed bytes, added in pairs. They must fit 16 bits.
template <class Vector> TENON_INLINE Shorts multiply_bytes(Vector left, Vector right) {
  return lanewise<Lanewise::byte_products, Shorts>(left, right);
}

inline constexpr Words short_ones = Words{} + 0x10001U;

/// `sums` plus the two signed halves of each lane. Written out, as compilers otherwise spill a
/// tile's sums, or take the product with ones apart.
template <class Vector> TENON_INLINE Words add_halves(Words sums, Vector halves) {
#ifdef __AVX2__
  if constexpr (has_whole_integers) {
    asm("vpmaddwd {%2, %1, %1|%1, %1, %2}\n\tvpaddd {%1, %0, %0|%0, %0, %1}"
        : "+v"(sums), "+v"(halves)
        : "m"(short_ones));
    return sums;
  }
#endif
  return sums + multiply_shorts(halves, repeated<Vector>(1));
}

template <ByteDot Dot> TENON_INLINE Words dot_bytes(Words sums, Words left, Words right) {
  if constexpr (Dot == ByteDot::direct) {
    // An intrinsic would need the whole function to be compiled for VNNI.
#if defined(__AVX512F__)
    asm("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(left), "v"(right));
#elif defined(__AVX__)
    asm("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(sums) : "x"(left), "x"(right));
#endif
    return sums;
  } else if constexpr (Dot == ByteDot::paired) {
    return add_halves(sums, multiply_bytes(left, right));
  } else {
    return sums + (multiply_shorts(Shorts(left) & 0xFF, even_signed_bytes(right)) +
                   multiply_shorts(Shorts(left) >> 8U, odd_signed_bytes(right)));
  }
}

template <class Vector>
TENON_INLINE Vector dot_joined(Vector sums, const Vector (&left)[2], Vector first, Vector second) {
  return add_halves(sums, multiply_bytes(left[0], first) + multiply_bytes(left[1], second));
}

template <class Vector, int... I>
TENON_INLINE Vector in_order_after_narrowing(Vector mixed,
                                             std::integer_sequence<int, I...> /*all*/) {
  constexpr int spans = sizeof...(I) / 4;
  return __builtin_shufflevector(mixed, mixed, (I % spans * 4 + I / spans)...);
}

/// The nearest integers, with ties to even, plus `offset`, which is 0 to 255, saturated to unsigned
/// bytes.
template <class Floats> TENON_INLINE Bytes round_to_bytes(const Floats (&x)[4], Shorts offset) {
  const auto whole = [&](int i) TENON_INLINE_LAMBDA {
    // What is too large for 32 bits would become the lowest number, as NaN does.
    const Floats bounded = at_most(x[i], Floats(256.0F));
#if defined(__AVX512F__)
    return Words(_mm512_maskz_cvtps_epi32(0xFFFF, bounded));
#elif defined(__AVX__)
    return Words(_mm256_cvtps_epi32(bounded));
#else
    return Words(_mm_cvtps_epi32(bounded));
#endif
  };
  const Shorts low = lanewise<Lanewise::to_shorts, Shorts>(whole(0), whole(1)) + offset;
  const Shorts high = lanewise<Lanewise::to_shorts, Shorts>(whole(2), whole(3)) + offset;
  return Bytes(in_order_after_narrowing(lanewise<Lanewise::to_bytes, Words>(low, high),
                                        LaneList<lanes<float>>{}));
}

/// Whether `round_to_bytes` gives 0 for NaN.
inline constexpr bool rounds_nan_to_zero = true;

/// A bit for each lane that is not zero.
TENON_INLINE unsigned nonzero_lanes(Words value) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(value), __m512i(value));
#elif defined(__AVX__)
  return static_cast<unsigned>(_mm256_movemask_ps(__m256(value == 0))) ^ 0xFFU;
#else
  return static_cast<unsigned>(_mm_movemask_ps(__m128(value == 0))) ^ 0xFU;
#endif
}

/// `a - b`, or zero where that is negative.
template <class Vector> TENON_INLINE Vector excess_over(Vector a, Vector b) {
  return lanewise<Lanewise::excess, Vector>(a, b);
}

#endif

/// Two signed 16-bit numbers, as the left operand of a `RegisterTile`.
struct [[gnu::may_alias]] ShortPair {
  std::uint32_t bits;
};

/// `sums` plus the products of `pair` with the two halves of each lane.
template <class Sums> TENON_INLINE Sums fma_scalar(ShortPair pair, Sums halves, Sums sums) {
  const Words products =
      multiply_shorts(Shorts(repeated<Words>(pair.bits)), Shorts(to_raw(halves)));
  return in_register(from_raw<std::uint32_t>(to_raw(sums) + products));
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
