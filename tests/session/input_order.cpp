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

constexpr Text input_names(const Graph& graph) {
  Text names;
  for (const NodeId id : graph.inputs()) names += graph[id].name;
  return names;
}

static_assert(input_names(in_one_expression).view() == "abcd");
static_assert(input_names(in_a_loop).view() == "k0v0k1v1");

} // namespace

TEST_CASE("inputs are in the order written, whichever argument the compiler evaluates first") {
  const auto number = [](int value) { return Array::of<int>({}, {value}); };
  const Vec<Array> inputs{Array::of<bool>({}, {true}), number(7), number(2), number(0)};
  CHECK(Session(in_one_expression).run(inputs)[0].get<int>(0) == 5);
}
