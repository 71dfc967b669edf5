// The processor's peaks, with the vectors of one instruction set.
#pragma once

#include <tenon/bench/latency.hpp>
#include <tenon/bench/roofline.hpp>
#include <tenon/core/buffer.hpp>
#include <tenon/core/compiler/unroll.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail {
inline namespace TENON_ISA {

/// The least time of `count` calls of `step(sums)`, which updates `Chains` independent vectors.
template <int Chains, class Step> double least_seconds_of(Index count, const Step& step) {
  constexpr double measuring_seconds = 0.01;
  const auto run = [&] {
    simd::Batch<float> sums[Chains];
    unroll<Chains>([&](int i)
                       TENON_INLINE_LAMBDA { sums[i] = simd::broadcast(static_cast<float>(i)); });
    for (Index done = 0; done < count; ++done) step(sums);
    auto total = simd::broadcast(0.0F);
    unroll<Chains>([&](int i) TENON_INLINE_LAMBDA { total += sums[i]; });
    asm volatile("" : : "m"(total));
  };
  return measure_latency(run, measuring_seconds).min_us / 1e6;
}

} // namespace TENON_ISA

template <int Level> double peak_flops_at(AtLevel<Level> /*level*/) {
  constexpr int chains = simd::register_count * 3 / 4;
  constexpr Index steps = 10000;
  const volatile float unknown = 0.5F;
  const auto factor = simd::broadcast<float>(unknown);
  const double seconds = least_seconds_of<chains>(steps, [factor](auto& sums) TENON_INLINE_LAMBDA {
    unroll<chains>([&](int i)
                       TENON_INLINE_LAMBDA { sums[i] = simd::fma(sums[i], factor, factor); });
  });
  return 2.0 * chains * steps * simd::lanes<float> / seconds;
}

template <int Level> double bandwidth_at(AtLevel<Level> /*level*/, Index bytes) {
  constexpr int chains = 8;
  constexpr Index stride = Index{chains} * simd::register_bytes;
  constexpr Index least_read = Index{1} << 20;
  const Buffer memory(round_up(bytes, stride));
  std::memset(memory.data(), 0, static_cast<std::size_t>(memory.size()));
  const auto* const first = reinterpret_cast<const float*>(memory.data());
  const auto* const last = reinterpret_cast<const float*>(memory.data() + memory.size());
  const Index passes = ceil_div(least_read, memory.size());
  const double seconds = least_seconds_of<chains>(passes, [=](auto& sums) TENON_INLINE_LAMBDA {
    for (const float* at = simd::opaque(first); at != last; at += stride / sizeof(float))
      unroll<chains>(
          [&](Index i) TENON_INLINE_LAMBDA { sums[i] += simd::load(at + i * simd::lanes<float>); });
  });
  return static_cast<double>(passes * memory.size()) / seconds;
}

#ifdef TENON_SEPARATE_COMPILATION
template double peak_flops_at(AtLevel<TENON_LEVEL>);
template double bandwidth_at(AtLevel<TENON_LEVEL>, Index);
#endif

} // namespace tenon::inline TENON_ABI::detail
