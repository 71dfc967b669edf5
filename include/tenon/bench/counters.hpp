// Times a call for Google Benchmark, and reports its rates beside the roofline.
#pragma once

#include <string>

#include <benchmark/benchmark.h>

#include <tenon/bench/event_counters.hpp>
#include <tenon/bench/latency.hpp>
#include <tenon/bench/roofline.hpp>
#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class Run>
void time_work(benchmark::State& state, const Work& work, int threads, const Run& run) {
  const double least_seconds = roofline_seconds(work, threads);
  run();
  EventCounters events;
  double seconds = 0;
  events.count(static_cast<Index>(state.max_iterations), [&] {
    const Stopwatch watch;
    for ([[maybe_unused]] auto iteration : state) {
      run();
      benchmark::ClobberMemory();
    }
    seconds = watch.seconds() / static_cast<double>(state.iterations());
  });
  for (const EventCount& event : events.for_one_call())
    state.counters[std::string(event.name)] = event.count;
  state.counters["GFLOP/s"] = static_cast<double>(work.flops) / seconds / 1e9;
  state.counters["GB/s"] = static_cast<double>(work.bytes) / seconds / 1e9;
  state.counters["%roofline"] = 100 * least_seconds / seconds;
#ifndef __OPTIMIZE__
  // The peaks are then as slow as the kernel, so the share of the roofline looks plausible.
  state.SetLabel("NOT OPTIMISED: compile with -O2");
#endif
}

/// An `Error` in `body(state)` fails that benchmark alone. Times are by the wall clock, as a model
/// may use other threads.
template <class Body> void register_benchmark(const std::string& name, const Body& body) {
  const auto guarded = [body](benchmark::State& state) {
#ifdef __cpp_exceptions
    try {
      body(state);
    } catch (const Error& error) {
      state.SkipWithError(error.what());
    }
#else
    body(state);
#endif
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps what it registers
  benchmark::RegisterBenchmark(name.c_str(), guarded)->UseRealTime();
}

} // namespace tenon::inline TENON_ABI::detail
