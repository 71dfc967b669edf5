// Operands and counters for the benchmarks of products and convolutions.
#pragma once

#include <algorithm>
#include <chrono>

#include <benchmark/benchmark.h>

#include <tenon/core/buffer.hpp>
#include <tenon/core/simd.hpp>
#include <tenon/core/unroll.hpp>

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

/// The floating-point operations a second of independent multiply-adds on one core.
inline double measure_peak() {
  namespace simd = tenon::detail::simd;
  constexpr int chains = 12;
  constexpr int steps = 200000;
  float seed = 0.5F;
  benchmark::DoNotOptimize(seed);
  const simd::Batch<float> factor = simd::broadcast(seed);
  simd::Batch<float> sums[chains];
  tenon::detail::unroll<chains>([&](auto i) { sums[i] = factor + static_cast<float>(i); });
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step)
    tenon::detail::unroll<chains>([&](auto i) { sums[i] = simd::fma(sums[i], factor, factor); });
  simd::Batch<float> total = factor;
  tenon::detail::unroll<chains>([&](auto i) { total += sums[i]; });
  benchmark::DoNotOptimize(total);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return 2.0 * chains * steps * simd::lanes<float> / time.count();
}

/// Times `run`, and reports its rate and its share of the peak measured just before.
template <class Run> void time_flops(benchmark::State& state, Index flops, const Run& run) {
  const double peak = std::max({measure_peak(), measure_peak(), measure_peak()});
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
