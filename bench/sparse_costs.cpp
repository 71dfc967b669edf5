// The sparse cost model's estimates beside the time of one layer. Each case is dominated by the
// constant of sparsify/cost.hpp that names it: `measured / estimated` says how far to scale that.
// Cycles are those of the nominal clock, so compare with the same ratio for `direct`.
#include <benchmark/benchmark.h>

#include <tenon/runtime.hpp>
#include <tenon/sparsify/cost.hpp>

namespace {

using namespace tenon;

enum class Part : std::uint8_t { sparse, dense, copies };

/// A convolution of a square image, with as many outputs as inputs.
struct Case {
  Index channels = 0;
  Index side = 0;
  Index window = 1;
  Index block_rows = 4;
  Index one_in = 8; ///< of the blocks is stored
  Part part = Part::sparse;
};

/// No whole numbers and no zeros, which some kernels treat apart.
Array fractions(IntSpan shape) {
  Array array(DType::f32, shape);
  for (Index i = 0; i < array.size(); ++i) array.set(i, 0.3 + 0.01 * static_cast<double>(i % 37));
  return array;
}

Array weight_for(const Case& layer) {
  Array weight = fractions({layer.channels, layer.channels, layer.window, layer.window});
  const Index row = weight.size() / layer.channels;
  for (Index i = 0; i < weight.size(); ++i) {
    const auto block = static_cast<detail::Hash>(i / row / layer.block_rows * row + i % row);
    if (detail::mix(block, block) % static_cast<detail::Hash>(layer.one_in) != 0) weight.set(i, 0);
  }
  return weight;
}

void measure(benchmark::State& state, const Case& layer) {
  const Array weight = weight_for(layer);
  const SparseArray blocks = SparseArray::from_dense(weight, {layer.block_rows, 1});
  const Array image = fractions({1, layer.channels, layer.side, layer.side});
  const Index pad = layer.window / 2;
  Graph graph;
  const Var x = graph.input("x", DType::f32, image.shape());
  const Var w =
      layer.part == Part::sparse ? sparse_param(graph, "w", blocks) : graph.param("w", weight);
  const Ints ones{1, 1};
  const Ints pads{pad, pad, pad, pad};
  const Var y = graph.add(ops::conv, {x, w}, ops::Conv{{ones, pads, ones}});
  graph.output("y", y);

  const detail::LayerCost cost(graph, {y.id(), 1, {w.id()}}, detail::usual_extent);
  double estimated = cost.dense();
  if (layer.part == Part::sparse) estimated = cost.sparse(blocks.block(), blocks.columns.size());
  if (layer.part == Part::copies) estimated = cost.input_copy() + cost.output_copy();

  const Session session(graph);
  double seconds = 0;
  for ([[maybe_unused]] const auto round : state) {
    Profile profile;
    session.run({image}, {}, &profile);
    for (const ProfileEvent& step : profile)
      if ((step.kernel == "copy") == (layer.part == Part::copies)) seconds += step.seconds;
  }
  const double cycles = seconds * benchmark::CPUInfo::Get().cycles_per_second;
  state.counters["estimated"] = estimated;
  state.counters["measured"] = cycles / static_cast<double>(state.iterations());
}

BENCHMARK_CAPTURE(measure, entries_4x1, Case{.channels = 512, .side = 8});
BENCHMARK_CAPTURE(measure, entries_2x1, Case{.channels = 512, .side = 8, .block_rows = 2});
BENCHMARK_CAPTURE(measure, entries_1x1, Case{.channels = 512, .side = 8, .block_rows = 1});
BENCHMARK_CAPTURE(measure, single_pixel, Case{.channels = 512, .side = 1});
BENCHMARK_CAPTURE(measure, window, Case{.channels = 128, .side = 16, .window = 3});
BENCHMARK_CAPTURE(measure, staging, Case{.channels = 32, .side = 32, .window = 3, .one_in = 256});
BENCHMARK_CAPTURE(measure, winograd_64,
                  Case{.channels = 64, .side = 56, .window = 3, .part = Part::dense});
BENCHMARK_CAPTURE(measure, winograd_128,
                  Case{.channels = 128, .side = 28, .window = 3, .part = Part::dense});
BENCHMARK_CAPTURE(measure, winograd_256,
                  Case{.channels = 256, .side = 14, .window = 3, .part = Part::dense});
BENCHMARK_CAPTURE(measure, winograd_512,
                  Case{.channels = 512, .side = 7, .window = 3, .part = Part::dense});
BENCHMARK_CAPTURE(measure, direct, Case{.channels = 256, .side = 28, .part = Part::dense});
BENCHMARK_CAPTURE(measure, set_up, Case{.channels = 8, .side = 1});
BENCHMARK_CAPTURE(measure, copy_in_l2, Case{.channels = 64, .side = 16, .part = Part::copies});
BENCHMARK_CAPTURE(measure, copy_beyond_l2, Case{.channels = 64, .side = 128, .part = Part::copies});
BENCHMARK_CAPTURE(measure, stream_from_l2, Case{.channels = 192, .side = 1, .part = Part::dense});
BENCHMARK_CAPTURE(measure, stream_beyond_l2,
                  Case{.channels = 1536, .side = 1, .part = Part::dense});

} // namespace
