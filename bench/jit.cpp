// Generated code beside the kernels and a hand-written loop, and what loading it costs.
#include <cmath>
#include <fstream>
#include <random>
#include <vector>

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <tenon/jit.hpp>
#include <tenon/onnx.hpp>

using namespace tenon;

namespace {

constexpr Index rounds = 10;

/// A tenth of the vertices have no way out, and a few are the target of most edges.
Vec<Array> random_web(Index vertices, Index edges) {
  std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::uniform_real_distribution<double> unit;
  const Array source(DType::i64, {edges});
  const Array target(DType::i64, {edges});
  for (Index i = 0; i < edges; ++i) {
    source.set(i, unit(random) * 0.9 * static_cast<double>(vertices));
    target.set(i, std::pow(unit(random), 3) * static_cast<double>(vertices));
  }
  const Array rank(DType::f32, {vertices});
  for (float& share : rank.values<float>()) share = 1;
  return {source, target, rank, Array::of<Index>({}, {rounds})};
}

/// It checks no index.
std::vector<float> pagerank_by_hand(Span<Array> web) {
  const auto source = web[0].values<Index>();
  const auto target = web[1].values<Index>();
  std::vector<float> rank(web[2].values<float>().begin(), web[2].values<float>().end());
  const std::size_t vertices = rank.size();
  std::vector<float> degree(vertices);
  std::vector<float> share(vertices);
  std::vector<float> inflow(vertices);
  for (const Index from : source) degree.data()[from] += 1;
  float total = 0;
  for (const float value : rank) total += value;
  for (float& value : rank) value /= total;
  for (Index round = 0; round < rounds; ++round) {
    float stranded = 0;
    for (std::size_t v = 0; v < vertices; ++v) {
      if (degree[v] == 0) stranded += rank[v];
      share[v] = rank[v] / degree[v];
      inflow[v] = 0;
    }
    for (std::size_t e = 0; e < source.size(); ++e)
      inflow.data()[target[e]] += share.data()[source[e]];
    float change = 0;
    for (std::size_t v = 0; v < vertices; ++v) {
      const float next =
          0.85F * inflow[v] + (0.15F + 0.85F * stranded) / static_cast<float>(vertices);
      change += std::fabs(next - rank[v]);
      rank[v] = next;
    }
    if (change < 1e-7F) break;
  }
  return rank;
}

Graph pagerank_graph() {
  return onnx::load(TENON_SOURCE_DIR "/tests/cases/dynamic/pagerank_loop/model.onnx");
}

void by_hand(benchmark::State& state) {
  const Vec<Array> web = random_web(state.range(0), 10 * state.range(0));
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(pagerank_by_hand(web));
}

void on_session(benchmark::State& state, Backend backend) {
  const Vec<Array> web = random_web(state.range(0), 10 * state.range(0));
  const Session session(pagerank_graph(), {.backend = backend, .jit = Jit()});
  const float wanted = pagerank_by_hand(web)[0];
  if (std::fabs(session.run(web)[0].get<float>(0) - wanted) > 1e-3F * wanted)
    state.SkipWithError("the ranks differ from those found by hand");
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(session.run(web));
}

double resident_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

/// Nothing is cached, so each round compiles, links and unloads.
void load_and_unload(benchmark::State& state) {
  const Jit jit({.max_cached_routines = 0});
  Graph graph;
  const Var x = graph.input("x", DType::f32, {100});
  graph.output("y", tanh(x) * x);
  const auto load = [&] {
    Session(graph, {.backend = Backend::jit, .jit = jit}).run({Array(DType::f32, {100})});
  };
  for (int i = 0; i < 20; ++i) load();
  const double before = resident_megabytes();
  for ([[maybe_unused]] auto round : state) load();
  state.counters["MB_grown"] = resident_megabytes() - before;
}

BENCHMARK(by_hand)->Name("pagerank/by_hand")->Arg(100)->Arg(100'000)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(on_session, , Backend::automatic)
    ->Name("pagerank/auto")
    ->Arg(100)
    ->Arg(100'000)
    ->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(on_session, , Backend::kernels)
    ->Name("pagerank/kernels")
    ->Arg(100)
    ->Arg(100'000)
    ->Unit(benchmark::kMicrosecond);
BENCHMARK(load_and_unload)->Iterations(1000)->UseRealTime()->Unit(benchmark::kMillisecond);

} // namespace
