// Loading and optimising, whose time should be in proportion to the graph.
#include <filesystem>

#include <benchmark/benchmark.h>

#include <tenon/onnx.hpp>
#include <tenon/rewrite/passes.hpp>

namespace {

using namespace tenon;

Var ones(Graph& graph, IntSpan shape) {
  const Array value(DType::f32, shape);
  for (float& element : value.values<float>()) element = 1;
  return graph.param(Text("w", graph.size()), value);
}

Var normalised_conv(Var x, Index outputs, int size, int stride = 1) {
  Graph& graph = x.graph();
  const Var y =
      conv(x, ones(graph, {outputs, x.extent(1), size, size}), {.stride = stride, .pad = size / 2});
  return batch_norm(y, ones(graph, {outputs}), ones(graph, {outputs}), ones(graph, {outputs}),
                    ones(graph, {outputs}));
}

/// One path from input to output, on which a rule fires at most nodes.
Graph chain(Index nodes) {
  Graph graph;
  Var x = graph.input("x", DType::f32, {2, 3});
  while (graph.size() < nodes) x = transpose(sin(-(-x) * 1));
  graph.output("y", x);
  return graph;
}

/// Small residual blocks, each with weights to fold.
Graph blocks(Index nodes) {
  Graph graph;
  Var x = graph.input("x", DType::f32, {1, 4, 8, 8});
  while (graph.size() < nodes) x = relu(x + normalised_conv(x, 4, 3));
  graph.output("y", x);
  return graph;
}

/// With its batch norms unfolded, so that all 23 million weights are computed anew.
Graph resnet50(Index /*nodes*/) {
  Graph graph;
  Var x = graph.input("x", DType::f32, {1, 3, 224, 224});
  x = max_pool(relu(normalised_conv(x, 64, 7, 2)), {.window = 3, .stride = 2, .pad = 1});
  Index width = 64;
  for (const int count : {3, 4, 6, 3}) {
    for (int block = 0; block < count; ++block) {
      const int stride = block == 0 && width != 64 ? 2 : 1;
      const Var y = relu(normalised_conv(relu(normalised_conv(x, width, 1)), width, 3, stride));
      const Var skip = block == 0 ? normalised_conv(x, 4 * width, 1, stride) : x;
      x = relu(normalised_conv(y, 4 * width, 1) + skip);
    }
    width *= 2;
  }
  graph.output("y", linear(mean(x, {2, 3}), ones(graph, {1000, 2048}), ones(graph, {1000})));
  return graph;
}

void optimizing(benchmark::State& state, Graph (*make)(Index)) {
  const Graph graph = make(state.range(0));
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(optimize(graph).size());
  state.SetItemsProcessed(state.iterations() * graph.size());
}

void loading(benchmark::State& state, Graph (*make)(Index)) {
  const Graph graph = make(state.range(0));
  const std::string path = std::filesystem::temp_directory_path() / "tenon_bench_rewrite.onnx";
  onnx::save(path, graph);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(onnx::load(path).size());
  state.SetItemsProcessed(state.iterations() * graph.size());
  std::filesystem::remove(path);
}

void sizes(benchmark::internal::Benchmark* runs) {
  runs->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(loading, chain, chain)->Apply(sizes);
BENCHMARK_CAPTURE(loading, blocks, blocks)->Apply(sizes);
BENCHMARK_CAPTURE(optimizing, chain, chain)->Apply(sizes);
BENCHMARK_CAPTURE(optimizing, blocks, blocks)->Apply(sizes);
BENCHMARK_CAPTURE(optimizing, resnet50, resnet50)->Arg(0)->Unit(benchmark::kMillisecond);

} // namespace
