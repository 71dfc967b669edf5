// Times in the JSON that Google Benchmark writes, for its tools and for `tenon versus`.
#pragma once

#include <string>
#include <vector>

#include <tenon/bench/event_counters.hpp>
#include <tenon/bench/number_text.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ABI::detail {

struct BenchmarkRuns {
  std::string name;
  std::vector<double> seconds = {}; ///< of one call, in each repetition
  std::string error = {};           ///< why there are none
  std::vector<EventCount> counters = {};
};

/// Only the wall clock is read, so `cpu_time` repeats `real_time`.
inline std::string benchmark_json(Span<BenchmarkRuns> benchmarks) {
  std::string entries;
  const auto add = [&](const BenchmarkRuns& runs, std::size_t index, double seconds) {
    const std::string name = json_string(runs.name);
    const std::string time = number_text(seconds * 1e9, 9);
    entries +=
        join(entries.empty() ? "" : ",", "\n  {\"name\": ", name, ", \"run_name\": ", name,
             R"(, "run_type": "iteration", "repetitions": )", runs.seconds.size(),
             R"(, "repetition_index": )", index, R"(, "threads": 1, "iterations": 1)",
             R"(, "real_time": )", time, R"(, "cpu_time": )", time, R"(, "time_unit": "ns")");
    for (const EventCount& counter : runs.counters)
      entries += join(", ", json_string(counter.name), ": ", number_text(counter.count, 9));
    if (!runs.error.empty())
      entries += join(R"(, "error_occurred": true, "error_message": )", json_string(runs.error));
    entries += '}';
  };
  for (const BenchmarkRuns& runs : benchmarks) {
    if (!runs.error.empty()) add(runs, 0, 0);
    for (std::size_t i = 0; i < runs.seconds.size(); ++i) add(runs, i, runs.seconds[i]);
  }
  return join(R"({"context": {"library": "Tenon )", version, "\"}, \"benchmarks\": [", entries,
              "\n]}\n");
}

} // namespace tenon::inline TENON_ABI::detail
