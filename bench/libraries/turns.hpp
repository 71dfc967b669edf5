// Timing Tenon and its peers in turns.
#pragma once

#include <cstdio>
#include <vector>

#include <tenon/bench/latency.hpp>

namespace turns {

using tenon::Index;

template <class Run> double microseconds(const Run& run) {
  constexpr double seconds = 0.01;
  return tenon::detail::measure_latency(run, seconds).median_us;
}

/// Prints Tenon's time, and each peer's over it. They take turns, and the median round counts.
/// Mark every run to be inlined, or one may pay for a call that another is spared.
template <class... Runs> void compare(const char* name, Index side, const Runs&... runs) {
  constexpr int rounds = 5;
  std::vector<double> times[sizeof...(Runs)];
  for (int round = 0; round < rounds; ++round) {
    std::vector<double>* next = times;
    (next++->push_back(microseconds(runs)), ...);
  }
  const double ours = tenon::detail::quantile(times[0], 0.5);
  std::printf("%-12s %5d %12.4f", name, static_cast<int>(side), ours);
  for (std::size_t peer = 1; peer < sizeof...(Runs); ++peer)
    std::printf(" %8.2fx", tenon::detail::quantile(times[peer], 0.5) / ours);
  std::printf("\n");
}

/// Makes the compiler assume that every object is read and written between calls.
void escape(const auto&... objects) {
  const auto one = [](const void* address) { asm volatile("" : : "r"(address) : "memory"); };
  (one(&objects), ...);
}

} // namespace turns
