// <tenon/bench.hpp> at work: an expression, and one layer's kernels side by side.
#include <tenon/bench.hpp>

namespace {

using namespace tenon;

const bool chain = add_benchmark<Shape<16, 16>, Shape<1024, 1024>>(
    "chain", [](const auto& a, const auto& b) { return relu(a * b + a); });

const bool layer = add_model_benchmark<Shape<1, 64, 28, 28>>(
    "conv",
    [](auto x) { return conv<{.pad = 1}>(x, param<float, 64, x.extent(1), 3, 3>(x.graph(), "w")); },
    Variant<{.kernels = {.winograd = false}}>{"direct"},
    Variant<{.kernels = {.winograd = false, .tile_vectors = 1}}>{"direct, narrow tile"},
    Variant<{.kernels = {.winograd_tile = 2}}>{"F(2,3)"},
    Variant<{.kernels = {.winograd_tile = 4}}>{"F(4,3)"});

Graph projection() {
  Graph g;
  g.output("y",
           matmul(g.input("x", DType::f32, {128, 384}), g.param("w", DType::f32, {384, 1536})));
  return g;
}

const bool one_thread = add_benchmark("projection/1 thread", projection());
const bool two_threads = add_benchmark("projection/2 threads", projection(), {.threads = 2});

} // namespace
