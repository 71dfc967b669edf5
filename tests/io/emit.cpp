#include <tenon/eval/evaluate.hpp>
#include <tenon/io/emit/calls.hpp>
#include <tenon/io/emit/spelling.hpp>
#include <tenon/io/emit/structs.hpp>
#include <tenon/io/emit/unroll.hpp>

#include "io/samples.hpp"

using namespace tenon;
using namespace tenon::detail::emitting;

namespace {

/// Doubles x up to five times while `goes_on(iteration, x)`, and collects the values.
template <class Condition> Graph doubling(const Condition& goes_on) {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {});
  const Vec<Var> results = loop(graph.integers({5}), {x}, {}, [&](Var i, Span<Var> now, Span<Var>) {
    return Vec<Var>{goes_on(i, now[0]), now[0] * 2, now[0]};
  });
  graph.output("last", results[0]);
  graph.output("all", results[1]);
  return without_counted_loops(graph);
}

} // namespace

TEST_CASE("a loop is written out only if its end does not depend on the data") {
  const Graph counted = doubling([](Var i, Var /*x*/) { return i < 2; });
  CHECK(counted[counted.outputs()[0].id].is(ops::mul));
  const Vec<Array> results = evaluate(counted, {Array::of<float>({}, {3})});
  CHECK(results[0].get<int>(0) == 24);
  CHECK(samples::values_of(results[1]) == std::vector<double>{3, 6, 12});

  const Graph open = doubling([](Var /*i*/, Var x) { return x < 10; });
  CHECK(open[open.outputs()[0].id].is(ops::loop));
}

TEST_CASE("numbers and names are spelled exactly in C++") {
  CHECK(number(1 + 0x1p-23F) == "1.0000001F");
  CHECK(number(-0.0) == "-0.0");
  CHECK(number(Float16(1.F)) == "std::bit_cast<tenon::Float16>(std::uint16_t{15360U})");
  CHECK(number(INT64_MIN) == "INT64_MIN");
  CHECK(number(UINT64_MAX) == "18446744073709551615U");
  CHECK(string_literal({"a\0\"", 3}) == R"(std::string_view("a\000\042", 3))");
  CHECK(identifier("/0/__Conv::é", 7) == "v0_conv_7");
}

TEST_CASE("members recall the names of their ports, and are distinct identifiers") {
  const std::pair<std::string_view, std::string> cases[] = {
      {"a.b", "a_b_0"}, {"a_b", "a_b"},      {"a_b", "a_b_2"},     {"X", "X"},
      {"EOF", "eof"},   {"class", "class_"}, {"errno", "errno_"},  {"7", "v7"},
      {"", "v"},        {"é\n*/", "v_9"},    {"__goalX", "goalX"}, {"/fc/Gemm:0", "fc_Gemm_0"}};
  Vec<EmittedPort> ports;
  for (const auto& [port, member] : cases) ports.push_back({port});
  const Vec<std::string> names = member_names(ports);
  for (Index i = 0; i < names.size(); ++i) CHECK(names[i] == cases[i].second);
}

TEST_CASE("a custom operator is not written as the built-in one of its name") {
  static constexpr Op primitive{
      .name = "relu", .infer = ops::relu.infer, .reference = ops::neg.reference};
  Graph graph;
  const Var y = graph.add(primitive, {graph.input("x", DType::f32, {1})});
  CHECK_THROWS_WITH((void)typed_call(graph, graph[y.id()]), doctest::Contains("custom operator"));
}
