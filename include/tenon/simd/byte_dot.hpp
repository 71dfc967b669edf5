// What the processor has for multiplying narrow numbers. Specs need this, so it includes no xsimd.
#pragma once

#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

/// How a 32-bit lane adds the products of four bytes of the left operand and four signed bytes.
enum class ByteDot : std::uint8_t {
  joined,  ///< two such steps at once, whose products are added by fours in 16 bits
  paired,  ///< products are added in pairs in 16 bits
  widened, ///< everything is widened first
  direct,  ///< one instruction: VNNI, or ARM's dot product
};

#if defined(__ARM_FEATURE_DOTPROD) ||                                                              \
    (defined(__AVX512F__) ? defined(__AVX512VNNI__) : defined(__AVXVNNI__))
inline constexpr ByteDot best_byte_dot = ByteDot::direct;
#elif defined(__SSSE3__) || defined(__aarch64__)
inline constexpr ByteDot best_byte_dot = ByteDot::joined;
#else
inline constexpr ByteDot best_byte_dot = ByteDot::widened;
#endif

/// ARM multiplies signed bytes by signed ones, and x86 unsigned ones by signed ones.
#ifdef __aarch64__
inline constexpr bool is_left_signed = true;
#else
inline constexpr bool is_left_signed = false;
#endif

inline constexpr bool has_paired_dot = best_byte_dot == ByteDot::joined && !is_left_signed;

/// No level of x86-64 includes VNNI, so code for the wide ones asks the processor.
inline constexpr bool may_find_direct_dot = has_paired_dot && register_bytes >= 32;

/// Whether one instruction makes a vector of floats from float16.
#if defined(__F16C__) || defined(__AVX512F__) || defined(__aarch64__)
inline constexpr bool widens_float16 = true;
#else
inline constexpr bool widens_float16 = false;
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
