#pragma once

#include <bit>
#include <map>
#include <mutex>

#include <tenon/bench/roofline.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL double measure_peak_flops() {
  return at_best_level([](auto level) { return peak_flops_at(level); });
}

TENON_DECL double measure_bandwidth(Index bytes) {
  return at_best_level([&](auto level) { return bandwidth_at(level, bytes); });
}

TENON_DECL double peak_flops() {
  static const double peak = measure_peak_flops();
  return peak;
}

TENON_DECL double bandwidth_for(Index bytes) {
  // Smaller sets are no faster, and larger ones no slower.
  constexpr Index smallest_set = Index{8} << 10;
  constexpr Index largest_set = Index{128} << 20;
  static std::map<std::uint64_t, double> bandwidths;
  static std::mutex mutex;
  const std::uint64_t set =
      std::bit_floor(static_cast<std::uint64_t>(clamped(bytes, smallest_set, largest_set)));
  const std::lock_guard lock(mutex);
  double& bandwidth = bandwidths[set];
  if (bandwidth == 0) bandwidth = measure_bandwidth(static_cast<Index>(set));
  return bandwidth;
}

TENON_DECL double roofline_seconds(const Work& work, int threads) {
  return greater_of(static_cast<double>(work.flops) / peak_flops(),
                    static_cast<double>(work.bytes) / bandwidth_for(work.bytes / threads)) /
         threads;
}

} // namespace tenon::inline TENON_ABI::detail
