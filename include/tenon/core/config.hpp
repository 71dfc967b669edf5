// Build switches.
#pragma once

#if __cplusplus < 202002L
#error "Tenon needs C++20: compile with -std=c++20"
// A missing header stops the compiler, which would otherwise bury that under thousands of errors.
#include <compile with -std=c++20>
#endif

#include <cstdint>

#include <tenon/core/compiler/target.hpp>

// With TENON_SEPARATE_COMPILATION each .ipp file is compiled once instead of being included.
#ifdef TENON_SEPARATE_COMPILATION
#define TENON_DECL
#else
#define TENON_DECL inline
#endif

#ifndef TENON_MAX_RANK
#define TENON_MAX_RANK 32
#endif
#ifndef TENON_MAX_NESTING
#define TENON_MAX_NESTING 64
#endif

#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_INLINE_LAMBDA __attribute__((always_inline))

namespace tenon::inline TENON_ABI {

/// The type of extents, strides and offsets.
using Index = std::int64_t;

/// The largest rank of any tensor.
inline constexpr int max_rank = TENON_MAX_RANK;

/// Tenon's own, as MAJOR.MINOR.PATCH.
inline constexpr const char* version = "0.1.0";

namespace detail {

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

// <algorithm> is slow to parse, and its by-reference signatures are slow in constant evaluation.
template <class T> constexpr T lesser(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T greater_of(T a, T b) { return a < b ? b : a; }
template <class T> constexpr T clamped(T value, T low, T high) {
  return lesser(greater_of(value, low), high);
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
