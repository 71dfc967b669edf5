// A batched function gives what the function gives for each sample.
#include <support/arrays.hpp>
#include <support/random_graph.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/rewrite/batching/batch.hpp>

using namespace support;

namespace {

constexpr Index samples = 3;

Array sample_of(const Array& batch, Index sample) {
  const Array part(batch.dtype(), batch.shape().from(1));
  detail::copy_elements(part.view(), 0, batch.view(), sample * part.size(), part.size());
  return part;
}

/// Each sample has the same elements, turned round by its number of places.
Array batch_from(const Array& value) {
  const Array batch(value.dtype(), detail::concatenated({samples}, value.shape()));
  for (Index i = 0; i < batch.size(); ++i)
    detail::copy_elements(batch.view(), i, value.view(), (i + i / value.size()) % value.size());
  return batch;
}

/// The inputs whose bits are set in `varying` differ between the samples.
Graph check_batched(const Graph& function, Vec<Array> inputs, unsigned varying) {
  Vec<bool> varies;
  for (Index i = 0; i < inputs.size(); ++i) {
    varies.push_back(((varying >> (i % 32)) & 1U) != 0);
    if (varies[i]) inputs[i] = batch_from(inputs[i]);
  }
  Graph batched = detail::batching::batched_subgraph(
      function, varies, Vec<bool>::filled(function.outputs().size(), true), samples);
  const Vec<Array> results = evaluate(batched, inputs);
  for (Index sample = 0; sample < samples; ++sample) {
    Vec<Array> own = inputs;
    for (Index i = 0; i < own.size(); ++i)
      if (varies[i]) own[i] = sample_of(own[i], sample);
    const Vec<Array> expected = evaluate(function, own);
    for (Index i = 0; i < results.size(); ++i)
      check_close(sample_of(results[i], sample).view(), expected[i].view());
  }
  return batched;
}

Index count_loops(const Graph& graph) {
  Index count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    count += graph[id].is(ops::loop) ? 1 : 0;
    for (const Graph& subgraph : graph.subgraphs(graph[id])) count += count_loops(subgraph);
  }
  return count;
}

} // namespace

TEST_CASE("random graphs are batched over any of their inputs") {
  for (unsigned seed = first_seed(); seed < first_seed() + seed_count(150); ++seed) {
    const RandomGraph sample = random_graph(seed, {.steps = 8, .has_symbols = seed % 3 == 0});
    INFO("seed ", seed, ":\n", std::string(to_text(sample.graph).view()));
    check_batched(sample.graph, sample.inputs, seed % 2 == 0 ? 1 : seed / 2);
  }
}

TEST_CASE("a loop or a branch takes the whole batch unless the samples part ways in it") {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {2});
  const Var rate = graph.input("rate", DType::f32, {2});
  const Var limit = graph.input("limit", DType::f32, {2});
  const Var first_limit = gather(limit, graph.scalar(DType::i64, 0));
  const auto body = [](Var /*trip*/, Span<Var> now, Span<Var> given) {
    const Var count = now[2] + 1;
    return Vec<Var>{count < given[1], now[1], now[0] * given[0], count, now[0], count};
  };
  const Vec<Var> results =
      loop(graph.integers({5}), {x, full_like(x, 1), graph.scalar(DType::f32, 0)},
           {rate, first_limit}, body);
  graph.output("last", results[0]);
  graph.output("items", sum(results[3] * unsqueeze(results[4], {1}), {0}));
  graph.output("branch",
               if_else(
                   first_limit > 3, {x, rate}, [](Span<Var> in) { return Vec<Var>{in[0]}; },
                   [](Span<Var> in) { return Vec<Var>{-in[1]}; })[0]);

  const Vec<Array> inputs{Array::of<float>({2}, {1, 2}), Array::of<float>({2}, {3, 5}),
                          Array::of<float>({2}, {4, 4})};
  for (const unsigned varying : {0b001U, 0b010U, 0b011U})
    CHECK(count_loops(check_batched(graph, inputs, varying)) == 1);
  CHECK(count_loops(check_batched(graph, inputs, 0b101U)) == 3);
}

TEST_CASE("linear algebra takes the whole batch") {
  Graph graph;
  const Var a = graph.input("a", DType::f64, {2, 1, 3, 3});
  const Var b = graph.input("b", DType::f64, {graph.symbol("n"), 3, graph.symbol("k")});
  graph.output("solved", solve(a, b));
  graph.output("triangular", solve_triangular(a, b, Triangle::upper));
  graph.output("det", det(a));
  graph.output("r", graph.add(ops::qr, {a}).result(1));
  const Vec<Array> inputs{random_array(DType::f64, {2, 1, 3, 3}, 1),
                          random_array(DType::f64, {4, 3, 2}, 2)};
  for (const unsigned varying : {0b01U, 0b10U, 0b11U})
    CHECK(count_loops(check_batched(graph, inputs, varying)) == 0);
}
