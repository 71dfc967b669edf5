// The pass API: own rules, reports, errors, constant folding, and the same result in the compiler.
#include <tenon/ops/control.hpp>

#include "examples.hpp"

using namespace support;

namespace {

namespace pt = tenon::patterns;

constexpr auto own_rules = rule_set( //
    rule("log-of-exp", log(exp(pt::x)), pt::x, Changes::both),
    rule("shift-of-softmax", pt::node(ops::softmax, pt::once(pt::x + pt::uniform(pt::c))),
         pt::node(ops::softmax, pt::x),
         [](Match& m) { return m.require(m.number(pt::c) < 100, "the shift is large"); }));

constexpr Graph network() {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 3, 8, 8});
  const Var w = g.param("w", DType::f32, {4, 3, 3, 3});
  Vec<Var> norm;
  for (int i = 0; i < 4; ++i) norm.push_back(g.param(Text("norm", i), DType::f32, {4}));
  const Var y =
      batch_norm(conv(pad(x, {0, 0, 1, 1, 0, 0, 1, 1}), w), norm[0], norm[1], norm[2], norm[3]);
  const Var tokens = transpose(reshape(min(max(y, 0), 6), {4, 64}));
  Vec<Var> parts;
  for (int i = 0; i < 3; ++i)
    parts.push_back(matmul(tokens, g.param(Text("projection", i), DType::f32, {4, 4})));
  const Var mixed = matmul(softmax(matmul(parts[0], transpose(parts[1])) / 2), parts[2]);
  g.output("y", log(exp(mixed * sigmoid(mixed))));
  return g;
}

constexpr Graph processed() {
  return optimize(run_passes(rewrite(network(), own_rules), {"shapes", "recognize"}));
}

struct Listing {
  char letters[4096] = {};
};

} // namespace

TEST_CASE("a network comes out the same during compilation and at run time") {
  constexpr Listing compiled = [] {
    Listing listing;
    const Text text = to_text(processed());
    char* next = listing.letters;
    for (const char letter : text.view()) *next++ = letter;
    return listing;
  }();
  CHECK(text_of(processed()) == std::string(compiled.letters));
  CHECK(work_of(processed()) ==
        "conv add clip reshape transpose matmul slice slice slice attention silu");
}

TEST_CASE("an operator in a replacement takes the attributes of the one it matched") {
  Graph g;
  g.output("y", softmax(1 + floats(g, "x", {2, 3}), 0));
  CHECK(text_of(rewrite(g, own_rules)) == R"(%0: float32[2,3] = input "x"
%1: float32[2,3] = softmax(%0) {axis=0}
output "y" = %1
)");
}

TEST_CASE("a report says which rules fired, and why the others did not") {
  const auto explanation = [](Var result, std::string_view name, RewriteOptions options = {}) {
    Graph graph = result.graph();
    graph.output("y", {graph, result.id()});
    RewriteReport report;
    options.report = &report;
    rewrite(graph, own_rules, options);
    return text_of(report.explain(name));
  };
  Graph g;
  const Var x = floats(g, "x", {2, 3});
  g.set_origin("head");
  CHECK(explanation(log(exp(-log(exp(x)))), "log-of-exp") == "log-of-exp fired 2 times");
  CHECK(explanation(log(abs(x)), "log-of-exp") ==
        "log-of-exp did not fire: at log 'head', abs 'head' is another operator");
  CHECK(explanation(abs(x), "log-of-exp") ==
        "log-of-exp did not fire: the graph has no node of its kind");
  CHECK(explanation(log(exp(x)), "log-of-exp", {.may_change_rounding = false}) ==
        "log-of-exp did not fire: the options turn it off");
  CHECK(explanation(softmax(x + 1000), "shift-of-softmax") ==
        "shift-of-softmax did not fire: at softmax 'head', the shift is large");
  CHECK(explanation(softmax(x + 1) * (x + 1), "shift-of-softmax") ==
        "shift-of-softmax did not fire: at softmax 'head', add 'head' is used elsewhere too");
  CHECK(explanation(x, "other") == "other is not among the rules that ran");
}

TEST_CASE("errors name the pass or the rule") {
  Graph g;
  const Var x = floats(g, "x", {2, 3});
  g.output("y", x + exp(x));
  CHECK_THROWS_WITH(
      run_passes(g, {"algebra", "fuse"}),
      doctest::Contains("there is no pass 'fuse'; the passes are dead-code, algebra"));
  const Pass careless{"careless", "", [](const Graph&, const RewriteOptions&) {
                        Graph result;
                        result.output("y", transpose(floats(result, "x", {2, 3})));
                        return result;
                      }};
  CHECK_THROWS_WITH(run_pass(g, careless),
                    "pass 'careless': output 'y' was float32[2,3] and is now float32[3,2]");
  CHECK_THROWS_WITH(rewrite(g, rule_set(rule("swap", pt::x + pt::y, pt::y + pt::x))),
                    "the rules do not settle: 'swap' keeps firing");
  CHECK_THROWS_WITH(rewrite(g, rule_set(rule("grow", exp(pt::x), exp(-pt::x)))),
                    "the rules do not settle: 'grow' keeps firing");
  CHECK_THROWS_WITH(rewrite(g, rule_set(rule("stray", exp(pt::x), pt::y))),
                    "rule 'stray': the pattern does not bind the variable y");
}

TEST_CASE("the verifier finds a node whose shape rule gives another answer") {
  static Index extent = 0;
  static constexpr Op fickle{.name = "fickle",
                             .infer = [](Inference& in) { in.result(DType::f32, {++extent}); }};
  Graph g;
  g.output("y", g.add(fickle, {floats(g, "x", {1})}));
  CHECK_THROWS_WITH(verify(g), "node 1 (fickle) is float32[1], but its rule gives float32[2]");
}

TEST_CASE("rules reach into subgraphs") {
  Graph g;
  const Var x = floats(g, "x", {3});
  const Vec<Var> results =
      loop(g.scalar(DType::i64, 2), {x}, {}, [](Var step, Span<Var> state, Span<Var>) -> Vec<Var> {
        return {step.graph().scalar(DType::boolean, true), -(-exp(state[0])), state[0] * 1};
      });
  g.output("last", results[0] * 1);
  g.output("all", results[1]);
  const Graph optimized = optimize(g, {.verifies = true});
  check_same_values(g, optimized);
  CHECK(work_of(optimized) == "loop");
  CHECK(work_of(optimized.subgraphs(optimized[optimized.outputs()[0].id])[0]) == "exp");
  CHECK(text_of(optimize(optimized)) == text_of(optimized));
}

TEST_CASE("folded weights are named after those that they replace") {
  Graph g;
  const Var x = floats(g, "x", {1, 2});
  const Var w = g.param("fc.weight", Array::of<float>({2, 2}, {1, 2, 3, 4}));
  const Var b = g.param("fc.bias", Array::of<float>({2}, {5, 6}));
  g.output("y", linear(x, w, b) * g.param("gain", Array::of<float>({2}, {10, 100})));
  g.output("z", x * b);
  const Graph folded = optimize(g);
  check_same_values(g, folded);
  CHECK(folded.params().size() == 3);
  check_close(folded.weight("fc.weight.folded").view(),
              Array::of<float>({2, 2}, {10, 20, 300, 400}).view());
  check_close(folded.weight("fc.bias").view(), Array::of<float>({2}, {5, 6}).view());
  check_close(folded.weight("fc.bias.folded").view(), Array::of<float>({2}, {50, 600}).view());
  CHECK(g.weight("fc.weight").get<float>(0) == 1);
}

TEST_CASE("a weight of one element is gone only where a rule used its value") {
  Graph g;
  const Var x = floats(g, "x", {3});
  const Var one = g.param("one", Array::of<float>({1}, {1}));
  g.output("y", x * one + g.param("shift", Array::of<float>({}, {3})));
  const Graph optimized = optimize(g);
  CHECK(work_of(optimized) == "add");
  CHECK(optimized.weight("shift").get<float>(0) == 3);
  CHECK(text_of(optimize(g, {.may_read_weights = false})) == text_of(g));
  CHECK(run_passes(g, {"inline-scalars"}).params().empty());
}

TEST_CASE("constant folding leaves what would grow, fail, or has no value") {
  Graph g;
  g.output("outer", weight(g, "rows", {1000, 1}) * weight(g, "columns", {1000}));
  g.output("widened", cast(g.param("quantised", Array(DType::i8, {100000})), DType::f32));
  g.output("fails", g.param("count", Array(DType::i32, {100})) / 0);
  g.output("unbound", exp(g.param("later", DType::f32, {2})));
  CHECK(text_of(run_passes(g, {"fold-constants"})) == text_of(g));
}

TEST_CASE("a long chain needs neither deep recursion nor many sweeps") {
  Graph g;
  Var x = floats(g, "x", {2, 3});
  for (int i = 0; i < 20000; ++i) x = transpose(sin(-(-x) * 1));
  g.output("y", x);
  CHECK(optimize(g).size() == 20001);
}
