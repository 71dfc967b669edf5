// Counts what the processor does, where Linux lets a process ask. Virtual machines often do not.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tenon/bench/cold_cache.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI {

/// How often something happened in one call, on the calling thread.
struct EventCount {
  std::string_view name; ///< `cycles`, `instructions`, `l1_misses` or `cache_misses`
  double count = 0;
};

namespace detail {

struct EventKind {
  std::string_view name;
  std::uint32_t type;
  std::uint64_t config;
};

inline constexpr std::array<EventKind, 4> processor_events{
    {{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
     {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
     {"l1_misses", PERF_TYPE_HW_CACHE,
      PERF_COUNT_HW_CACHE_L1D | (PERF_COUNT_HW_CACHE_OP_READ << 8U) |
          (PERF_COUNT_HW_CACHE_RESULT_MISS << 16U)},
     {"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}}};

class EventCounters {
public:
  /// Those that the machine refuses are left out.
  explicit EventCounters(Span<EventKind> kinds = processor_events) {
    for (const EventKind& kind : kinds) {
      perf_event_attr event{};
      event.size = sizeof event;
      event.type = kind.type;
      event.config = kind.config;
      event.exclude_kernel = event.exclude_hv = 1; // which an ordinary user may not count
      event.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
      const auto file =
          static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
      if (file >= 0) counters_.push_back({kind.name, file});
    }
  }
  EventCounters(const EventCounters&) = delete;
  EventCounters& operator=(const EventCounters&) = delete;
  ~EventCounters() {
    for (const Counter& counter : counters_) close(counter.file);
  }

  bool empty() const { return counters_.empty(); }

  /// Adds the events of `work()`, which makes `calls` calls.
  template <class Work> void count(Index calls, const Work& work) {
    for (Counter& counter : counters_) counter.add_reading(-1);
    work();
    for (Counter& counter : counters_) counter.add_reading(1);
    calls_ += calls;
  }

  /// The means. Where counters had to share the hardware, they are scaled to the whole time.
  std::vector<EventCount> for_one_call() const {
    std::vector<EventCount> counts;
    for (const Counter& counter : counters_) {
      const auto [events, enabled, running] = counter.sums;
      if (running > 0 && calls_ > 0)
        counts.push_back({counter.name, static_cast<double>(events) / static_cast<double>(running) *
                                            static_cast<double>(enabled) /
                                            static_cast<double>(calls_)});
    }
    return counts;
  }

private:
  struct Counter {
    std::string_view name;
    int file;
    std::array<Index, 3> sums = {}; ///< of events, the time enabled and the time running

    void add_reading(Index sign) {
      std::array<Index, 3> reading = {};
      if (read(file, reading.data(), sizeof reading) != sizeof reading) return;
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += sign * reading[i];
    }
  };

  std::vector<Counter> counters_;
  Index calls_ = 0;
};

/// The events of one of the calls `run()`, which take about `call_seconds`. With `caches`, each
/// starts cold.
template <class Run>
std::vector<EventCount> count_events(const Run& run, double call_seconds,
                                     const CacheEvictor* caches) {
  constexpr double counted_seconds = 0.02;
  constexpr Index cold_calls = 5;
  EventCounters counters;
  if (counters.empty()) return {};
  const Index calls =
      caches != nullptr ? 1
                        : static_cast<Index>(counted_seconds / greater_of(call_seconds, 1e-9)) + 1;
  for (Index turn = 0; turn < (caches != nullptr ? cold_calls : 1); ++turn) {
    if (caches != nullptr) caches->evict();
    counters.count(calls, [&] {
      for (Index i = 0; i < calls; ++i) run();
    });
  }
  return counters.for_one_call();
}

inline std::string events_text(const std::vector<EventCount>& events) {
  std::string text;
  for (const EventCount& event : events)
    text += join(text.empty() ? "" : ", ", std::llround(event.count), ' ', event.name);
  return text;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
