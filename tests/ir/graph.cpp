#include <string>

#include <doctest/doctest.h>

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/common.hpp>

using namespace tenon;

namespace {

constexpr Graph small_graph() {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n"), 4});
  const Var w = g.param("w", DType::f32, {4, 2});
  (void)exp(x);
  g.output("y", relu(matmul(x, w)) * 0.1);
  return detail::without_dead_code(g);
}

constexpr std::string_view small_graph_text = R"(%0: float32[n,4] = input "x"
%1: float32[4,2] = param "w"
%2: float32[n,2] = matmul(%0, %1)
%3: float32[n,2] = relu(%2)
%4: float32[] = 0.1
%5: float32[n,2] = mul(%3, %4)
output "y" = %5
)";

std::string type_of(Var x) {
  return std::string(detail::type_text(x.graph(), x.graph()[x.id()]).view());
}

} // namespace

TEST_CASE("a graph is the same during compilation and at run time") {
  static_assert([] {
    const Text text = to_text(small_graph());
    return text.view() == small_graph_text;
  }());
  CHECK(std::string(to_text(small_graph()).view()) == std::string(small_graph_text));
}

TEST_CASE("equal nodes are shared, and a copy owns its lists") {
  Graph copy;
  {
    Graph g;
    const Var x = g.input("x", DType::f32, {2, 3});
    CHECK(exp(x + 1).id() == exp(x + 1).id());
    CHECK((x + 0.0).id() != (x + -0.0).id());
    copy = g;
  }
  CHECK(copy[0].name == "x");
  CHECK(copy[0].shape == IntSpan{2, 3});
}

TEST_CASE("symbols survive the shape arithmetic that exporters write") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("b"), g.symbol("s"), 12});
  const Var heads = reshape(x, concat({slice(shape_of(x), 0, 0, 2), g.integers({-1, 4})}, 0));
  CHECK(type_of(heads) == "float32[b,s,3,4]");
  CHECK(type_of(flatten(x, 2)) == "float32[?,12]");
  CHECK(type_of(sum(x, {1})) == "float32[b,12]");
  CHECK(type_of(unsqueeze(x, {0, -1})) == "float32[1,b,s,12,1]");
  CHECK(gather(shape_of(x), g.integers({2}))->is(ops::literal));
}

TEST_CASE("a symbol may turn out to be 1") {
  Graph g;
  const Var a = g.input("a", DType::f32, {g.symbol("n")});
  CHECK(type_of(a + g.input("b", DType::f32, {2})) == "float32[2]");
  CHECK(type_of(a + g.input("c", DType::f32, {g.symbol("m")})) == "float32[?]");
}

TEST_CASE("a refusal names the operator, the cause and the operands") {
  Graph g;
  const Var a = g.input("a", DType::f32, {2, 3});
  const Var b = g.input("b", DType::f32, {4, 5});
  CHECK_THROWS_WITH(matmul(a, b), "matmul: inner extents differ: float32[2,3], float32[4,5]");
  CHECK_THROWS_WITH(reshape(a, {7}),
                    "reshape: element count changes: float32[2,3], int64[1] = [7] {zero_copies=0}");
  CHECK_THROWS_WITH(sum(a, {2}), "reduce_sum: axis is out of range: float32[2,3]");
  CHECK_THROWS_WITH(g.input("a", DType::f32, {1}), "the name 'a' is declared twice");
  Graph other;
  CHECK_THROWS_WITH(a + other.input("a", DType::f32, {2, 3}),
                    "add: an operand is not a value of this graph");
}

TEST_CASE("the evaluator follows the arithmetic") {
  Graph g = small_graph();
  g.set_weight("w", Array::of<float>({4, 2}, {1, -1, 1, -1, 1, -1, 2, -1}));
  const Array y = evaluate(g, {Array::of<float>({1, 4}, {1, 2, 3, 7})})[0];
  CHECK(y.get<float>(0) == doctest::Approx(2));
  CHECK(y.get<float>(1) == 0);
  CHECK_THROWS_WITH(evaluate(g, {Array(DType::f32, {4})}),
                    "input 'x' is float32[4], but the model needs float32[n,4]");
}

static_assert(Text(~std::uint64_t{0}, ' ', -Index{9223372036854775807} - 1).view() ==
              "18446744073709551615 -9223372036854775808");
