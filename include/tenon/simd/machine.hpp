// What cost models assume about the processor.
#pragma once

#include <tenon/core/dtype.hpp>
#include <tenon/simd/batch.hpp>

// The data caches of one core, in bytes. Plans are made during compilation too, so these are
// constants; the defaults are what most processors with each instruction set have at least.
#ifndef TENON_L1_BYTES
#define TENON_L1_BYTES (32 << 10)
#endif
#ifndef TENON_L2_BYTES
#if defined(__AVX512F__) || defined(__aarch64__)
#define TENON_L2_BYTES (1 << 20)
#else
#define TENON_L2_BYTES (512 << 10)
#endif
#endif

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Only AMD's processors have SSE4a, so this holds for `-march=native` on one.
#ifdef __SSE4A__
inline constexpr bool is_amd = true;
#else
inline constexpr bool is_amd = false;
#endif

inline constexpr Index cache_line_bytes = 64;
inline constexpr Index l1_bytes = TENON_L1_BYTES;
inline constexpr Index l2_bytes = TENON_L2_BYTES;

constexpr Index lanes_of(DType type) { return simd::lanes<std::uint8_t> / size_of(type); }

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
