// Generated code that the large kernels call on their tiles.
#include <algorithm>

#include <tenon/runtime.hpp>

#include "support.hpp"

using namespace support;

namespace {

Var filters(Graph& g, DType type, IntSpan shape) {
  return g.param(Text("w", g.params().size()), random_array(type, shape, 3)) / 8;
}

/// No kernel has it, and applying it twice or not at all shows.
Var leaky(Var x) { return where(x < 0, x * 0.25, x) + 1; }

Index attached(const Profile& profile) {
  return std::ranges::count_if(
      profile, [](const ProfileEvent& step) { return step.kernel.ends_with("+jit"); });
}

Profile check_with_threads(const Graph& graph) {
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back(random_array(graph[id].dtype, graph[id].shape, 1));
  check_session(jit_session(graph, 3), inputs, 1e-4);
  return check_session(jit_session(graph), inputs, 1e-4);
}

} // namespace

TEST_CASE("a product's epilogue goes on in generated code") {
  for (const DType type : {DType::f32, DType::f64})
    for (const Ints& size : {Ints{37, 90, 77}, Ints{1, 900, 301}, Ints{9, 1100, 35}}) {
      INFO(detail::describe(size));
      Graph g;
      const Var x = g.input("x", type, {size[0], size[1]});
      const auto layer = [&] {
        return linear(x * x, filters(g, type, {size[2], size[1]}), filters(g, type, {size[2]}));
      };
      g.output("y", size[0] == 1 ? leaky(tanh(layer()))
                    : size[0] == 9
                        ? leaky(clip(layer(), -1, 2))
                        : leaky(layer() + g.input("residual", type, {size[0], size[2]})));
      CHECK(attached(check_with_threads(g)) == 1);
    }
}

TEST_CASE("so does that of each kind of convolution") {
  Graph g;
  Var x = g.input("x", DType::f32, {1, 3, 19, 21});
  x = leaky(conv(x, filters(g, DType::f32, {32, 3, 3, 3}), {.pad = 1}));
  x = leaky(conv(x, filters(g, DType::f32, {32, 32, 3, 3}), {.pad = 1}));
  x = leaky(conv(x, filters(g, DType::f32, {32, 1, 3, 3}), {.stride = 2, .groups = 32}));
  x = leaky(conv_transpose(x, filters(g, DType::f32, {32, 5, 2, 2}), {.stride = 3}));
  g.output("y", conv(x, filters(g, DType::f32, {2, 5, 1, 1})));
  CHECK(attached(check_with_threads(g)) == 4);
}

TEST_CASE("and that of a sparse product") {
  Graph g;
  g.output("y",
           leaky(linear(g.input("x", DType::f32, {1, 200}), filters(g, DType::f32, {99, 200}))));
  CHECK(attached(check_with_threads(sparsify(g, {.prune = 0.5, .force = true}))) == 1);
}

TEST_CASE("what needs other operands, or only part of the result, is a pass of its own") {
  Graph g;
  const Var x = g.input("x", DType::f32, {40, 90});
  g.output("gated", linear(x, filters(g, DType::f32, {90, 90})) * x);
  g.output("part", leaky(slice(linear(x * x, filters(g, DType::f32, {90, 90})), 0, 0, 20)));
  const Var shared = linear(abs(x), filters(g, DType::f32, {90, 90}));
  g.output("shared", leaky(shared));
  g.output("sums", sum(shared, {1}));
  CHECK(attached(check_with_threads(g)) == 0);
}
