// The fastest that this processor could do some work, from its measured peaks.
#pragma once

#include <tenon/core/compiler/levels.hpp>

namespace tenon::inline TENON_ABI::detail {

struct Work {
  Index flops = 0;
  Index bytes = 0; ///< that must be read or written at least once
};

/// The floating-point operations a second of independent multiply-adds of floats on one core.
TENON_DECL double measure_peak_flops();
template <int Level> double peak_flops_at(AtLevel<Level> level);

/// The bytes a second that one core reads, going over `bytes` of memory again and again.
TENON_DECL double measure_bandwidth(Index bytes);
template <int Level> double bandwidth_at(AtLevel<Level> level, Index bytes);

/// The same two, measured when they are first needed. A size is rounded down to a power of two.
TENON_DECL double peak_flops();
TENON_DECL double bandwidth_for(Index bytes);

/// The longer of the times for the arithmetic and for the bytes.
TENON_DECL double roofline_seconds(const Work& work, int threads);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/bench/peaks.ipp>
#include <tenon/bench/roofline.ipp>
#endif
