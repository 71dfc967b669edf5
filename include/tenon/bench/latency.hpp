// How long one call takes, as `tenon bench` and emitted programs report it.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

template <class Run> double seconds_of(const Run& run) {
  const Stopwatch watch;
  run();
  return watch.seconds();
}

struct Latency {
  double median_us = 0;
  double p99_us = 0;
  double min_us = 0;
  double max_us = 0;
  Index runs = 0;
  double mean_us = 0;
};

/// The value that `share` of the samples do not exceed. It reorders them.
inline double quantile(std::vector<double>& samples, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(samples.size()));
  const auto position = std::min(samples.begin() + rank, samples.end() - 1);
  std::nth_element(samples.begin(), position, samples.end());
  return *position;
}

inline constexpr std::size_t fewest_samples = 3;

/// Each sample is the microseconds of one call, in a `group` that was timed together.
inline Latency latency_of(std::vector<double>& samples, Index group = 1) {
  double total_us = 0;
  for (const double sample : samples) total_us += sample;
  return {.median_us = quantile(samples, 0.5),
          .p99_us = quantile(samples, 0.99),
          .min_us = quantile(samples, 0),
          .max_us = quantile(samples, 1),
          .runs = static_cast<Index>(samples.size()) * group,
          .mean_us = total_us / static_cast<double>(samples.size())};
}

/// Calls `run` for about `seconds`, after a warm-up of a tenth of that. Calls so short that reading
/// the clock would show in them are timed in groups.
template <class Run> Latency measure_latency(const Run& run, double seconds) {
  constexpr double shortest_sample = 2e-6;
  const auto time_group = [&](Index calls) {
    const Stopwatch watch;
    for (Index i = 0; i < calls; ++i) {
      run();
      asm volatile("" ::: "memory"); // no call may be merged with the next
    }
    return watch.seconds();
  };

  Index group = 1;
  const Stopwatch warm_up;
  do {
    while (time_group(group) < shortest_sample) group *= 2;
  } while (warm_up.seconds() < seconds / 10);

  std::vector<double> samples;
  for (const Stopwatch total; samples.size() < fewest_samples || total.seconds() < seconds;)
    samples.push_back(time_group(group) * 1e6 / static_cast<double>(group));
  return latency_of(samples, group);
}

} // namespace tenon::inline TENON_ABI::detail
