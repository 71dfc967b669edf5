// The passes that rewrite loops and branches.
#include <tenon/ops/control.hpp>

#include "examples.hpp"

using namespace support;

namespace {

const Node& first_loop(const Graph& graph) {
  NodeId id = 0;
  while (!graph[id].is(ops::loop)) ++id;
  return graph[id];
}

Graph run_twice(const Graph& graph, std::string_view pass, RewriteReport& report) {
  Graph once = run_passes(graph, {pass}, {.report = &report});
  CHECK(text_of(run_passes(once, {pass})) == text_of(once));
  return once;
}

/// Multiplies x by a sparse matrix twice, in a loop within a branch.
constexpr Graph nested_products() {
  Graph g;
  const Var a = sparse_input(g, "a", DType::f32, {2, 2});
  const Var x = g.input("x", DType::f32, {2});
  const auto step = [](Var i, Span<Var> state, Span<Var> constants) {
    return Vec<Var>{i.graph().scalar(DType::boolean, true), matmul(constants[0], state[0])};
  };
  const auto twice = [&](Span<Var> given) {
    return loop(given[0].graph().scalar(DType::i64, 2), {given[0]}, {given[1]}, step);
  };
  const auto never = [](Span<Var> given) { return Vec<Var>{given[0]}; };
  g.output("y", if_else(g.input("go", DType::boolean, {}), {x, a}, twice, never)[0]);
  return g;
}

static_assert([] {
  const Graph passed = run_passes(nested_products(), {"sparse-arguments"});
  return passed[passed.outputs()[0].id].operands.size() == 5;
}());

} // namespace

TEST_CASE("a sparse tensor reaches the products in nested subgraphs as its arrays") {
  RewriteReport report;
  const Graph passed = run_twice(nested_products(), "sparse-arguments", report);
  CHECK(report.fired("pass-sparse-arrays") == 2);
  const SparseArray a = SparseArray::from_dense(Array::of<float>({2, 2}, {0, 2, 3, 0}));
  const Array y =
      evaluate(passed, {a.values, a.columns, a.row_starts, Array::of<float>({2}, {1, 10}),
                        Array::of<bool>({}, {true})})[0];
  check_close(y.view(), Array::of<float>({2}, {6, 60}).view(), 0);
}

TEST_CASE("a loop collects what it only appends, and carries the rest") {
  Graph body;
  const Var trip = detail::add_subgraph_input(body, DType::i64, {});
  const Var list = detail::add_subgraph_input(body, DType::i64, {unknown});
  const Var total = detail::add_subgraph_input(body, DType::i64, {}) + trip;
  detail::add_subgraph_outputs(body, {body.scalar(DType::boolean, true),
                                      concat({list, reshape(total, IntSpan{1})}, 0), total});
  Graph g;
  const Var trips = g.input("trips", DType::i64, {});
  const Var first = g.add(
      ops::loop, {trips, g.scalar(DType::boolean, true), g.integers({7}), g.scalar(DType::i64, 10)},
      ops::Loop{2}, {&body, 1});
  g.output("list", first);
  g.output("total", first.result(1));

  RewriteReport report;
  const Graph collecting = run_twice(g, "collect-appends", report);
  CHECK(report.fired("collect-appended-pieces") == 1);
  CHECK(first_loop(collecting).attributes.as<ops::Loop>().carried == 1);
  const Vec<Array> three = evaluate(collecting, {Array::of<Index>({}, {3})});
  check_close(three[0].view(), Array::of<Index>({4}, {7, 10, 11, 13}).view(), 0);
  CHECK(three[1].get<Index>(0) == 13);
  CHECK(evaluate(collecting, {Array::of<Index>({}, {0})})[0].size() == 1);
}
