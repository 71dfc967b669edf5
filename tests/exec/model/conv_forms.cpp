// A declared model picks each convolution's loops and packing by its form.
#include <support/arrays.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

/// The layers are too large for the inlined kernel. One depthwise layer is ragged, and one is not.
constexpr auto layers = graph([](Graph& g) {
  const auto x = input<float, 1, 16, 24, 24>(g, "x");
  const auto dense = silu(conv<{.pad = 1}>(x, param<float, 35, 16, 3, 3>(g, "dense")));
  output(g, "ragged", conv<{.pad = 1, .groups = 35}>(dense, param<float, 35, 1, 3, 3>(g, "odd")));
  output(g, "whole", conv<{.pad = 1, .groups = 16}>(x, param<float, 16, 1, 3, 3>(g, "even")));
  output(g, "enlarged", conv_transpose<{.stride = 2}>(x, param<float, 16, 9, 3, 3>(g, "up")));
});

template <int Tile> void check_layers() {
  Graph graph = layers.build();
  Weights weights;
  unsigned seed = 0;
  for (const NodeId id : graph.params())
    weights.emplace(graph[id].name, support::random_array(DType::f32, graph[id].shape, ++seed));
  const Array x = support::random_array(DType::f32, {1, 16, 24, 24}, 0);

  Vec<Array> actual;
  Model<layers, {.kernels = {.winograd_tile = Tile}}>(weights).run_into({x}, actual);
  graph.set_weights(weights);
  const Vec<Array> expected = evaluate(graph, {x});
  for (Index i = 0; i < expected.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view(), 1e-3);
}

} // namespace

TEST_CASE("declared convolutions of every form match the reference loops") {
  check_layers<2>();
  check_layers<4>();
}
