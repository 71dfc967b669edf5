// What specs and cost models know of the processor. It includes no xsimd, so nor does the planner.
#pragma once

#include <tenon/core/dtype.hpp>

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

namespace simd {

inline constexpr int register_bytes = TENON_VECTOR_BYTES;

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int register_count = 32;
#else
inline constexpr int register_count = 16;
#endif

/// The family of registers that kernels are built for, as a saved tuning names it.
#if defined(__AVX512F__)
inline constexpr std::string_view instruction_set = "avx512";
#elif defined(__AVX2__)
inline constexpr std::string_view instruction_set = "avx2";
#elif defined(__AVX__)
inline constexpr std::string_view instruction_set = "avx";
#elif defined(__aarch64__)
inline constexpr std::string_view instruction_set = "neon";
#else
inline constexpr std::string_view instruction_set = "sse";
#endif

/// Whether a load or a store of some lanes costs no more than one of all.
#ifdef __AVX512F__
inline constexpr bool has_lane_masks = true;
#else
inline constexpr bool has_lane_masks = false;
#endif

/// Whether one instruction permutes a whole vector by indices; see `LaneChoice`.
#ifdef __AVX2__
inline constexpr bool has_lane_choice = true;
#else
inline constexpr bool has_lane_choice = false;
#endif

} // namespace simd

/// Only AMD's processors have SSE4a, so this holds for `-march=native` on one.
#ifdef __SSE4A__
inline constexpr bool is_amd = true;
#else
inline constexpr bool is_amd = false;
#endif

/// Whether a plan that is made now will run on one of AMD's. The compiled library is built for
/// every maker's processors, so it asks where the answer matters, which is with AVX-512.
constexpr bool plans_for_amd() {
#if defined(TENON_SEPARATE_COMPILATION) && defined(__AVX512F__)
  if (!std::is_constant_evaluated()) {
    __builtin_cpu_init();
    return __builtin_cpu_is("amd") != 0;
  }
#endif
  return is_amd;
}

inline constexpr Index cache_line_bytes = 64;
inline constexpr Index l1_bytes = TENON_L1_BYTES;
inline constexpr Index l2_bytes = TENON_L2_BYTES;

constexpr Index lanes_of(DType type) { return simd::register_bytes / size_of(type); }

/// The least odd multiple of `unit` that holds `count`. Rows that lie an odd number of vectors or
/// cache lines apart fall in different sets of a cache, where a power of two would crowd a few.
constexpr Index odd_multiple(Index count, Index unit) { return (ceil_div(count, unit) | 1) * unit; }

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
