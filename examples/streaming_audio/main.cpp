// Times the amplifier's audio callback on a tone, and on one that has faded to subnormal numbers.
//
//   streaming_audio [WEIGHTS.safetensors]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "amplifier.hpp"

namespace {

using namespace tenon;

constexpr Index block = 64;
constexpr double sample_rate = 48000;

Weights untrained_weights() {
  const Graph graph = amplifier::network;
  std::mt19937 random(1); // NOLINT(cert-msc*): the same weights on every run
  std::uniform_real_distribution<float> small(-0.2F, 0.2F);
  Weights weights;
  for (const NodeId id : graph.params()) {
    Array weight(DType::f32, graph[id].shape);
    for (Index i = 0; i < weight.size(); ++i) weight.set(i, small(random));
    weights.emplace(graph[id].name, weight);
  }
  return weights;
}

void time_tone(amplifier::Amplifier<block>& effect, const char* name, float level) {
  using Clock = std::chrono::steady_clock;
  float in[block];
  float out[block];
  for (int i = 0; i < block; ++i) in[i] = level * std::sin(static_cast<float>(i) / 5);
  std::vector<double> times(20000);
  for (double& time : times) {
    const auto start = Clock::now();
    effect.process(block, in, out);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("%-10s median %.1f us, p99 %.1f us, worst %.1f us; a block lasts %.0f us\n", name,
              times[times.size() / 2], times[times.size() * 99 / 100], times.back(),
              block / sample_rate * 1e6);
}

} // namespace

int main(int argc, char** argv) try {
  amplifier::Amplifier<block> effect(argc > 1 ? load_weights(argv[1]) : untrained_weights());
  time_tone(effect, "tone", 0.5F);
  time_tone(effect, "subnormal", 1e-39F);
  return 0;
} catch (const Error& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
