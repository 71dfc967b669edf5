#include <algorithm>

#include <support/arrays.hpp>

#include <tenon/runtime.hpp>

using namespace tenon;
using support::random_array;

namespace {

Graph convolution_and_product() {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 24, 9, 7});
  const Var filters = g.param("filters", random_array(DType::f32, {100, 24, 3, 3}, 1));
  const Var matrix = g.param("matrix", random_array(DType::f32, {35, 70}, 2));
  g.output("y", matmul(reshape(conv(x, filters), {100, 35}), matrix));
  return g;
}

} // namespace

TEST_CASE("every pinned kernel variant gives the reference's result, and each Winograd tile its "
          "own rounding") {
  const Graph graph = convolution_and_product();
  const Array x = random_array(DType::f32, {1, 24, 9, 7}, 3);
  const Array expected = evaluate(graph, {x})[0];
  const auto run = [&](const KernelOptions& kernels) {
    const Array y = Session(graph, {.kernels = kernels}).run({x})[0];
    support::check_close(y.view(), expected.view());
    return std::vector(y.values<float>().begin(), y.values<float>().end());
  };
  for (const int vectors : {0, 1, 2, 3, 99}) {
    CAPTURE(vectors);
    const auto direct = run({.winograd = false, .tile_vectors = vectors});
    const auto small = run({.winograd_tile = 2, .tile_vectors = vectors});
    const auto large = run({.winograd_tile = 4, .tile_vectors = vectors});
    CHECK((direct != small && small != large && large != direct));
  }
}

TEST_CASE("without prepacking, a run packs the weights itself") {
  const Graph graph = convolution_and_product();
  const Array x = random_array(DType::f32, {1, 24, 9, 7}, 3);
  for (const bool prepack : {false, true}) {
    Profile steps;
    const Session session(graph, {.kernels = {.prepack = prepack}});
    support::check_close(session.run({x}, {}, &steps)[0].view(), evaluate(graph, {x})[0].view());
    CHECK(prepack == std::ranges::none_of(
                         steps, [](const auto& step) { return step.kernel == "pack_filters"; }));
  }
}

TEST_CASE("a kernel variant that does not exist is refused") {
  const Array x(DType::f32, {1, 24, 9, 7});
  CHECK_THROWS_WITH(Session(convolution_and_product(), {.kernels = {.winograd_tile = 3}}).run({x}),
                    doctest::Contains("winograd_tile must be 0, 2 or 4, not 3"));
}
