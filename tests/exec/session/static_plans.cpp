#include <support/arrays.hpp>
#include <support/there_and_back.hpp>

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::random_array;

namespace {

/// Returns the kernels that ran, separated by spaces.
std::string check_against_reference(const Graph& graph) {
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back(random_array(graph[id].dtype, graph[id].shape, static_cast<unsigned>(id)));
  Profile profile;
  const Vec<Array> actual = Session(graph).run(inputs, {}, &profile);
  const Vec<Array> expected = evaluate(graph, inputs);
  for (Index i = 0; i < expected.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view());
  std::string kernels;
  for (const ProfileEvent& event : profile) kernels += (kernels.empty() ? "" : " ") + event.kernel;
  return kernels;
}

} // namespace

TEST_CASE("an elementwise chain, its views and its reduction are one kernel") {
  Graph g;
  const Var a = g.input("a", DType::f32, {7, 33});
  const Var b = g.input("b", DType::f32, {66, 7});
  const Var d = a - transpose(slice(b, 0, -1, to_end, -2));
  g.output("y", sum(max(d * d, abs(d)) + 1, {1}));
  CHECK(check_against_reference(g) == "map");
}

TEST_CASE("work on weights alone happens at load") {
  Graph g;
  const Var w = g.param("w", random_array(DType::f32, {5, 40}, 1));
  g.output("y", g.input("x", DType::f32, {5, 40}) * sum(exp(w), {0}));
  CHECK(check_against_reference(g) == "map");
}

TEST_CASE("the parts of a concatenation are written in place") {
  Graph g;
  const Var x = g.input("x", DType::f32, {3, 4, 5});
  g.output("y", concat({exp(x), tanh(x), x}, 1));
  CHECK(check_against_reference(g) == "map map copy");
}

TEST_CASE("values that are kept long wait in outputs that are written later") {
  constexpr int layers = 30;
  Graph graph = support::there_and_back(layers);
  check_against_reference(graph);
  const Index matrix_bytes = graph[graph.inputs()[0]].size() * 4;
  CHECK(detail::plan_at_run_time(graph, {}).arena_bytes < layers / 3 * matrix_bytes);
}

TEST_CASE("a group too large for one program is split") {
  Graph g;
  Var total = g.input("x", DType::f32, {19});
  for (int i = 0; i < 60; ++i) total = total * 0.5 + g.input(Text("x", i), DType::f32, {19});
  g.output("y", total);
  check_against_reference(g);
}

TEST_CASE("outputs may be inputs, weights, repeats or empty") {
  Graph g;
  const Var x = g.input("x", DType::i32, {2, 3});
  g.output("input", x);
  g.output("weight", g.param("w", random_array(DType::f64, {4}, 2)));
  g.output("once", x * 2);
  g.output("twice", x * 2);
  g.output("none", slice(x, 1, 3) + 1);
  g.output("zero", sum(slice(x, 1, 3)));
  g.output("flat", reshape(transpose(x), {6}));
  check_against_reference(g);
}

TEST_CASE("more axes than the map kernel has") {
  Graph g;
  const Var a = g.input("a", DType::f32, {2, 1, 2, 1, 2, 1, 2, 1, 2, 1});
  g.output("y", sum(a * g.input("b", DType::f32, {2, 1, 2, 1, 2, 1, 2, 1, 2}), {0, 3}));
  check_against_reference(g);
}
