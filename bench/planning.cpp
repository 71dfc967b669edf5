// What a length that a session has not met costs, and whether its memory grows with such lengths.
// TENON_MODEL names an ONNX file whose inputs are [batch, length], such as a text encoder.
#include <chrono>
#include <cstdlib>
#include <fstream>

#include <benchmark/benchmark.h>

#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

namespace {

using namespace tenon;

double resident_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

/// The time of a first run, less that of its kernels.
double planning_seconds(const Session& session, Index length) {
  Vec<Array> inputs;
  for (const NodeId id : session.graph().inputs())
    inputs.push_back(Array(session.graph()[id].dtype, {1, length}));
  Profile profile;
  const auto start = std::chrono::steady_clock::now();
  session.run(inputs, {}, &profile);
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  for (const ProfileEvent& event : profile) seconds -= event.seconds;
  return seconds;
}

/// Lengths 1 to 100 come round in turn, which is more than the session keeps plans for.
void new_length(benchmark::State& state) {
  const char* const path = std::getenv("TENON_MODEL");
  if (path == nullptr) return state.SkipWithError("set TENON_MODEL");
  const Session session(onnx::load(path));
  Index count = 0;
  for (; count < 100; ++count) planning_seconds(session, 1 + count);
  state.counters["MB_before"] = resident_megabytes();
  for ([[maybe_unused]] auto iteration : state)
    state.SetIterationTime(planning_seconds(session, 1 + count++ % 100));
  state.counters["MB_after"] = resident_megabytes();
}

BENCHMARK(new_length)->Iterations(1000)->UseManualTime()->Unit(benchmark::kMillisecond);

} // namespace
