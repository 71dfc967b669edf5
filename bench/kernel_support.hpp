// Operands and counters for the benchmarks of products and convolutions.
#pragma once

#include <chrono>

#include <benchmark/benchmark.h>

#include <tenon/bench/roofline.hpp>
#include <tenon/core/buffer.hpp>

namespace kernel_support {

using tenon::Index;

/// Aligned floats between -0.5 and 0.5.
class Floats {
public:
  explicit Floats(Index count) : buffer_(count * Index{sizeof(float)}) {
    for (Index i = 0; i < count; ++i) data()[i] = static_cast<float>(i * 37 % 101) / 101 - 0.5F;
  }
  float* data() const { return reinterpret_cast<float*>(buffer_.data()); }

private:
  tenon::detail::Buffer buffer_;
};

/// Times `run`, and reports its rate and its share of the peak measured just before.
template <class Run> void time_flops(benchmark::State& state, Index flops, const Run& run) {
  const double peak = tenon::detail::measure_peak_flops();
  const auto start = std::chrono::steady_clock::now();
  for ([[maybe_unused]] auto iteration : state) {
    run();
    benchmark::ClobberMemory();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double rate = static_cast<double>(flops * state.iterations()) / time.count();
  state.counters["GFLOP/s"] = rate / 1e9;
  state.counters["%peak"] = 100 * rate / peak;
}

} // namespace kernel_support
