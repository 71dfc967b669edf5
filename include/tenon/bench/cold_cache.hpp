// Empties the caches, so that a call is timed as it runs after other work.
#pragma once

#include <cstring>

#include <unistd.h>

#include <tenon/bench/latency.hpp>
#include <tenon/core/buffer.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Reads more memory than the calling core's caches hold. Other cores keep what is in their own.
class CacheEvictor {
public:
  CacheEvictor() : memory_(bytes_to_read()) {
    // Until a page is written, it is the one page of zeros that all share.
    std::memset(memory_.data(), 1, static_cast<std::size_t>(memory_.size()));
  }

  void evict() const {
    constexpr Index line_bytes = 64;
    const auto* const bytes = reinterpret_cast<const volatile char*>(memory_.data());
    for (Index at = 0, end = memory_.size(); at < end; at += line_bytes) (void)bytes[at];
  }

  /// The seconds of one call that starts cold.
  template <class Run> double time(const Run& run) const {
    evict();
    return seconds_of(run);
  }

private:
  /// A cache does not always drop its oldest line, so this is twice the last level. A server may
  /// report the sum of many cores' caches.
  static Index bytes_to_read() {
    constexpr Index least = Index{64} << 20;
    constexpr Index most = Index{512} << 20;
#ifdef _SC_LEVEL3_CACHE_SIZE
    return clamped<Index>(2 * sysconf(_SC_LEVEL3_CACHE_SIZE), least, most);
#else
    return lesser(2 * least, most);
#endif
  }

  Buffer memory_;
};

/// As `measure_latency`, with each call starting cold.
template <class Run>
Latency measure_cold_latency(const Run& run, double seconds, const CacheEvictor& caches) {
  std::vector<double> samples;
  for (const Stopwatch total; samples.size() < fewest_samples || total.seconds() < seconds;)
    samples.push_back(caches.time(run) * 1e6);
  return latency_of(samples, 1);
}

} // namespace tenon::inline TENON_ABI::detail
