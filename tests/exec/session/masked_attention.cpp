// What a hidden key holds reaches no output and no gradient, however the mask is spelled.
#include <algorithm>
#include <functional>

#include <support/arrays.hpp>
#include <support/rounding.hpp>
#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

using namespace support;
using namespace tenon;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Index queries = 5;
constexpr Index keys = 11;
constexpr Index depth = 4;

struct Operands {
  Var q, k, v, keep, bias;

  Var scores() const { return matmul(q, transpose(k)) * 0.5; }
  Var mixed(Var masked) const { return matmul(softmax(masked), v); }
  Var safely_mixed(Var masked) const {
    const Var weights = softmax(masked);
    return matmul(where(is_nan(weights), 0, weights), v);
  }
  Var infinities() const { return where(keep, bias, -infinity); }
};

using Spelling = Var (*)(const Operands&);

const Spelling selections[] = {
    [](const Operands& x) { return x.mixed(where(x.keep, x.scores(), -infinity)); },
    [](const Operands& x) { return x.mixed(where(x.keep, x.scores(), -3e38)); },
    [](const Operands& x) { return x.mixed(where(~x.keep, -1e4, x.scores())); },
    [](const Operands& x) { return x.mixed(where(x.keep, x.scores(), -1e9) + x.bias); },
    [](const Operands& x) { return x.mixed(where(x.keep, x.scores() + x.bias, -infinity)); },
    [](const Operands& x) { return x.safely_mixed(where(x.keep, x.scores(), -infinity)); },
    [](const Operands& x) { return attention(x.q, x.k, x.v, x.infinities(), 0.5); },
};

Graph graph_of(Spelling spelling) {
  Graph g;
  g.output("y",
           spelling({g.input("q", DType::f32, {queries, depth}),
                     g.input("k", DType::f32, {keys, depth}), g.input("v", DType::f32, {keys, 3}),
                     g.input("keep", DType::boolean, {queries, keys}),
                     g.input("bias", DType::f32, {keys})}));
  return g;
}

/// Query `i` sees the keys before `i + first_seen`. The last key holds `garbage`.
Vec<Array> causal_inputs(double garbage, Index first_seen = 3) {
  const Array k = random_array(DType::f32, {keys, depth}, 2);
  for (Index i = 1; i <= depth; ++i) k.set(k.size() - i, garbage);
  const Array keep(DType::boolean, {queries, keys});
  for (Index i = 0; i < keep.size(); ++i) keep.set(i, i % keys < i / keys + first_seen);
  return {random_array(DType::f32, {queries, depth}, 1), k, random_array(DType::f32, {keys, 3}, 3),
          keep, random_array(DType::f32, {keys}, 4)};
}

Vec<Array> run_fused(const Graph& graph, Span<Array> inputs) {
  Profile profile;
  Vec<Array> outputs = Session(graph).run(inputs, {}, &profile);
  CHECK(std::ranges::count(profile, "attention", &ProfileEvent::kernel) == 1);
  return outputs;
}

} // namespace

TEST_CASE("a hidden key changes neither attention nor its gradient") {
  for (const Spelling spelling : selections) {
    const Graph graph = graph_of(spelling);
    INFO(std::string(to_text(graph).view()));
    const Graph gradient = grad(graph, {"@inputs"});
    const Expectation output(graph, causal_inputs(0));
    const Expectation gradients(gradient, causal_inputs(0));
    CHECK(gradients.judged() == gradients.elements());
    for (const double garbage : {std::nan(""), infinity, 3e38, -1e30}) {
      output.check(run_fused(graph, causal_inputs(garbage)));
      gradients.check(Session(gradient).run(causal_inputs(garbage)));
    }
  }
}

TEST_CASE("a query that sees no key, or a NaN, gets what the spelling says") {
  Vec<Spelling> spellings{
      [](const Operands& x) { return x.mixed(x.scores() + x.infinities()); },
      [](const Operands& x) { return x.safely_mixed(x.scores() + x.infinities()); },
      [](const Operands& x) { return x.safely_mixed(x.scores()); }};
  for (const Spelling spelling : selections) spellings.push_back(spelling);
  for (const Spelling spelling : spellings) {
    const Graph graph = graph_of(spelling);
    INFO(std::string(to_text(graph).view()));
    for (Index spoilt = 0; spoilt < 3; ++spoilt) {
      for (const double special : {1.0, std::nan(""), infinity}) {
        const Vec<Array> inputs = causal_inputs(1, 0);
        inputs[spoilt].set(inputs[spoilt].size() - 1, special);
        Expectation(graph, inputs).check(run_fused(graph, inputs));
      }
    }
  }
}

TEST_CASE("the safe softmax has a finite gradient where a query sees no key") {
  const Graph graph =
      graph_of([](const Operands& x) { return x.safely_mixed(x.scores() + x.infinities()); });
  for (const Array& gradient : Session(grad(graph, {"@inputs"})).run(causal_inputs(1, 0)))
    for (const float element : gradient.values<float>()) REQUIRE(std::isfinite(element));
}

TEST_CASE("attention overflows only where its spelling does") {
  const Graph graph =
      graph_of([](const Operands& x) { return x.mixed(matmul(x.q * 1e-10, transpose(x.k))); });
  const auto check_with = [&](float queries_by, float keys_by, float values_by) {
    const Vec<Array> inputs = causal_inputs(1);
    for (float& q : inputs[0].values<float>()) q *= queries_by;
    for (float& k : inputs[1].values<float>()) k *= keys_by;
    for (float& v : inputs[2].values<float>()) v = std::fabs(v) * values_by;
    const Expectation expected(graph, inputs);
    CHECK(expected.judged() == expected.elements());
    expected.check(run_fused(graph, inputs));
  };
  check_with(1e25F, 1e15F, 1);
  check_with(1, 1, 2e38F);
}
