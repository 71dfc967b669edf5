#include <doctest/doctest.h>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto in_one_expression = graph([](Graph& g) {
  return where(input<bool>(g, "a"), input<int>(g, "b") - input<int>(g, "c"), input<int>(g, "d"));
});

constexpr auto in_a_loop = graph([](Graph& g) {
  for (int i = 0; i < 2; ++i) {
    const auto key = input<int>(g, Text("k", i));
    output(g, Text("y", i), key + input<int>(g, Text("v", i)));
  }
});

constexpr auto number_named(Graph& g, const char* name) { return input<int>(g, name); }

constexpr auto in_a_helper =
    graph([](Graph& g) { return number_named(g, "a") - number_named(g, "b"); });

constexpr auto in_statements = graph([](Graph& g) {
  const auto b = number_named(g, "b");
  return number_named(g, "a") - b;
});

constexpr auto either_input(Graph& g, bool is_second) {
  if (is_second) return input<int>(g, "b");
  return input<int>(g, "a");
}

constexpr auto in_two_returns = graph([](Graph& g) {
  const auto a = either_input(g, false);
  return a - either_input(g, true);
});

constexpr auto affine_layer(auto x, int number) {
  return linear(x, param<float, 2, 2>(x.graph(), Text("w", number)),
                param<float, 2>(x.graph(), Text("b", number)));
}

constexpr auto in_layers = graph([](Graph& g) {
  return affine_layer(affine_layer(affine_layer(input<float, 1, 2>(g, "x"), 0), 1), 0);
});

constexpr Text names_of(const Graph& graph, IntSpan ids) {
  Text names;
  for (const NodeId id : ids) names += graph[id].name;
  return names;
}
constexpr Text input_names(const Graph& graph) { return names_of(graph, graph.inputs()); }
constexpr Text weight_names(const Graph& graph) { return names_of(graph, graph.params()); }

static_assert(input_names(in_one_expression).view() == "abcd");
static_assert(input_names(in_a_loop).view() == "k0v0k1v1");
static_assert(input_names(in_a_helper).view() == "ab");
static_assert(input_names(in_two_returns).view() == "ba");
static_assert(weight_names(in_layers).view() == "w0b0w1b1");

} // namespace

TEST_CASE("inputs are in the order written, whichever argument the compiler evaluates first") {
  const auto number = [](int value) { return Array::of<int>({}, {value}); };
  const Vec<Array> inputs{Array::of<bool>({}, {true}), number(7), number(2), number(0)};
  CHECK(Session(in_one_expression).run(inputs)[0].get<int>(0) == 5);
  CHECK(input_names(in_a_helper).view() == "ab");
  CHECK(input_names(in_statements).view() == "ba");
  CHECK(input_names(transformed(in_a_helper, [](const Graph& g) { return g; })).view() == "ab");
}
