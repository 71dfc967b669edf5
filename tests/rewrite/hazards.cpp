// Where moving a factor would overflow, cancel or flip a tie, the rules leave it where it is.
#include <tenon/ops/activations.hpp>
#include <tenon/runtime.hpp>

#include "examples.hpp"

using namespace support;

namespace {

Var matrix(Graph& g, std::string_view name, Span<float> elements) {
  return g.param(name, Array::of<float>({2, 2}, elements));
}
Var pair(Graph& g, std::string_view name, float first, float second) {
  return g.param(name, Array::of<float>({2}, {first, second}));
}

/// `result` of the one input `x`, in a session and in one of the optimised graph.
void check_result(Var result, Span<float> x, Span<float> expected) {
  Graph graph = result.graph();
  graph.output("y", {graph, result.id()});
  INFO(text_of(graph));
  for (const Graph& runnable : {graph, optimize(graph)}) {
    const Array y = Session(runnable).run({Array::of<float>({1, 2}, x)})[0];
    for (Index i = 0; i < expected.size(); ++i) {
      if (std::isinf(expected[i])) CHECK(y.get<float>(i) == expected[i]);
      else CHECK(std::fabs(y.get<float>(i) - expected[i]) <= 1e-6 * std::fabs(expected[i]));
    }
  }
}

std::string simplified_work(Var result, const RewriteOptions& options = {}) {
  Graph graph = result.graph();
  graph.output("y", {graph, result.id()});
  return work_of(simplify(graph, options));
}

constexpr float infinity = std::numeric_limits<float>::infinity();

} // namespace

TEST_CASE("a scale is not folded into weights that it would take out of range") {
  Graph g;
  const Var x = floats(g, "x", {1, 2});
  const Var huge = matrix(g, "huge", {1e36F, 0, 0, 1e36F});
  const Var tiny = matrix(g, "tiny", {1e-30F, 0, 0, 1e-30F});
  const Var sums = matrix(g, "sums", {1, 1, 1, -1});
  check_result(matmul(x, huge) * 1000, {1e-30F, 2e-30F}, {1e9F, 2e9F});
  check_result(matmul(x / pair(g, "small", 1, 1e-3F), huge), {1e-30F, 2e-30F}, {1e6F, 2e9F});
  check_result(matmul(x, tiny) * pair(g, "tinier", 1, 1e-20F), {1e30F, 1e30F}, {1, 1e-20F});
  check_result(matmul(x, sums) / pair(g, "zero", 1, 0), {2, 1}, {3, infinity});
  check_result(matmul(x, sums) * pair(g, "gain", 1, 1e12F), {1e30F, 1e30F}, {2e30F, 0});
  check_result(matmul(matmul(x, huge), matrix(g, "more", {1e9F, 0, 0, 1e9F})), {1e-30F, 2e-30F},
               {1e15F, 2e15F});
}

TEST_CASE("a large mean is subtracted before anything is scaled") {
  Graph g;
  const Var product = matmul(floats(g, "x", {1, 2}), matrix(g, "identity", {1, 0, 0, 1}));
  const Var mean = pair(g, "mean", 1e6F, 1e6F);
  check_result((product - mean) / 0.3, {1000003, 999997}, {10, -10});
  check_result(product - mean + pair(g, "shift", 0.01F, 0.02F), {1e6F, 1e6F}, {0.01F, 0.02F});
  const Var one = pair(g, "one", 1, 1);
  CHECK(simplified_work(batch_norm(product, one, one, mean, one)) == "matmul batch_norm");
  CHECK(simplified_work(batch_norm(product, one, one, one, one)) == "matmul add");
}

TEST_CASE("a quantiser's division stays before its rounding") {
  Graph g;
  const Var x = floats(g, "x", {64, 2});
  const Var quotient = matmul(x, matrix(g, "w", {1, 3, 5, 7})) / 6;
  g.output("y", round(relu(quotient)));
  const Array wholes(DType::f32, {64, 2});
  for (Index i = 0; i < wholes.size(); ++i) wholes.set(i, i % 2 == 0 ? i / 16 : i / 2 % 8);
  check_close(Session(g).run({wholes})[0].view(), evaluate(g, {wholes})[0].view(), 0);
}

TEST_CASE("only what may decide a tie is left unfolded") {
  Graph g;
  const Var scaled = matmul(floats(g, "x", {3, 2}), matrix(g, "w", {1, 3, 5, 7})) / 6;
  CHECK(simplified_work(floor(scaled)) == "matmul div floor");
  CHECK(simplified_work(cast(scaled, DType::i32)) == "matmul div cast");
  CHECK(simplified_work(scaled < 1) == "matmul div less");
  CHECK(simplified_work(leaky_relu(scaled)) == "matmul less mul where");
  CHECK(simplified_work(floor(matmul(relu(scaled), matrix(g, "next", {1, 2, 3, 4})))) ==
        "matmul relu matmul floor");
}

TEST_CASE("weights that come later take a batch norm, and a scale that cannot overflow") {
  Graph g;
  const Var product = matmul(floats(g, "x", {3, 2}), g.param("w", DType::f32, {2, 2}));
  const Var later = g.param("later", DType::f32, {2});
  CHECK(simplified_work(batch_norm(product, later, later, later, later)) == "matmul add");
  CHECK(simplified_work(product / 255) == "matmul");
  CHECK(simplified_work(product * 255) == "matmul mul");
  CHECK(simplified_work(product * later) == "matmul mul");
  CHECK(simplified_work(product * later, {.may_change_special_values = true}) == "matmul");
}

TEST_CASE("16-bit attention is fused unless its mask may swallow the scores") {
  Graph g;
  const Var x = g.input("x", DType::f16, {3, 3});
  const auto masked_by = [&](double fill) {
    const Var mask = where(g.param("keep", DType::boolean, {3}), g.scalar(DType::f16, 0), fill);
    return simplified_work(matmul(softmax(matmul(x, transpose(x)) + mask), x));
  };
  CHECK(masked_by(-infinity) == "attention");
  CHECK(masked_by(-65504) == "transpose matmul add softmax matmul");
}

TEST_CASE("special values are kept unless the options allow otherwise") {
  Graph g;
  const Var x = floats(g, "x", {1, 2});
  check_result(1 / (x + 0), {-0.0F, 0}, {infinity, infinity});
  check_result(1 / max(x, 0), {-0.0F, 0}, {infinity, infinity});
  check_result(1 / sum(x, {0}), {-0.0F, 0}, {infinity, infinity});
  check_result(pow(x, 0.5), {-infinity, 4}, {infinity, 2});
  check_result(pow(x, -0.5), {-0.0F, -infinity}, {infinity, 0});
  CHECK(simplified_work(pow(x, 0.5) + 0, {.may_change_special_values = true}) == "sqrt");

  const auto own = rule_set(rule("log-of-exp", log(exp(patterns::x)), patterns::x, Changes::both));
  g.output("y", log(exp(x)));
  CHECK(work_of(rewrite(g, own)).empty());
  CHECK(work_of(rewrite(g, own, {.may_change_special_values = false})) == "exp log");
}
