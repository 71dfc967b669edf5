// What is chosen, what is pruned, and gradients.
#include <tenon/train.hpp>

#include "support.hpp"

using namespace sparse_support;

namespace {

Graph one_layer(const Array& weight, Index rows) {
  Graph graph;
  const Var x = graph.input("x", weight.dtype(), {rows, weight.shape()[1]});
  graph.set_origin("layer");
  graph.output("y", linear(x, graph.param("w", weight)));
  return graph;
}

SparsityReport::Layer decision(const Graph& graph, SparsifyOptions options = {}) {
  SparsityReport report;
  options.report = &report;
  sparsify(graph, options);
  REQUIRE(report.layers.size() == 1);
  return report.layers[0];
}

Array dense_weight(const Graph& graph, IntSpan shape, const std::string& name = "w") {
  return SparseArray{shape, graph.weight(name), graph.weight(name + ".columns"),
                     graph.weight(name + ".row_starts")}
      .to_dense();
}

} // namespace

TEST_CASE("the cost model leaves dense weights dense, and finds the blocks of pruned ones") {
  Dice dice(1);
  const Graph graph = one_layer(dice.dense(DType::f32, {256, 256}), 128);
  CHECK(decision(graph).reason == "too few zeros");
  CHECK_FALSE(decision(graph, {.block = BlockShape{}, .prune = 0.3}).block.has_value());
  CHECK(decision(graph, {.force = true}).block.has_value());
  for (const BlockShape block : {BlockShape{4, 1}, BlockShape{1, 1}}) {
    Graph pruned = graph;
    pruned.set_weight("w", dense_weight(sparsify(graph, {.block = block, .prune = 0.97}),
                                        {256, 256}, "w.pruned"));
    const SparsityReport::Layer chosen = decision(pruned);
    CHECK(chosen.block == block);
    CHECK(chosen.zeros == doctest::Approx(0.97).epsilon(0.001));
    CHECK(chosen.gain > 2);
  }
}

TEST_CASE("a depthwise layer between two pruned ones does not keep them dense") {
  Dice dice(2);
  for (const bool has_open_batch : {false, true}) {
    Graph graph;
    const auto weight = [&](const char* name, IntSpan shape) {
      return graph.param(name, dice.dense(DType::f32, shape));
    };
    const Var x = graph.input("x", DType::f32, {has_open_batch ? graph.symbol("n") : 1, 8, 64, 64});
    const Var wide = conv(x, weight("expand", {96, 8, 1, 1}));
    const Var halved =
        conv(wide, weight("window", {96, 1, 3, 3}), {.stride = 2, .pad = 1, .groups = 96});
    graph.output("y", conv(halved, weight("project", {8, 96, 1, 1})));
    SparsityReport report;
    sparsify(graph, {.prune = 0.9, .report = &report});
    REQUIRE(report.layers.size() == 3);
    CHECK(report.layers[0].block.has_value());
    CHECK(report.layers[2].block.has_value());
  }
}

TEST_CASE("nor does a squeeze-and-excite branch, whatever its own layers are") {
  Dice dice(3);
  Graph graph;
  const auto layer = [&](Var x, const char* name, Index outputs) {
    return conv(x, graph.param(name, dice.dense(DType::f32, {outputs, x->shape[1], 1, 1})));
  };
  const Var wide = layer(graph.input("x", DType::f32, {1, 16, 64, 64}), "expand", 96);
  const Var pooled = reshape(mean(wide, {2, 3}), {1, 96, 1, 1});
  const Var gate = sigmoid(layer(relu(layer(pooled, "squeeze", 4)), "excite", 96));
  graph.output("y", layer(wide * gate, "project", 8));
  SparsityReport report;
  sparsify(graph, {.prune = 0.9, .keep = {"squeeze", "excite"}, .report = &report});
  CHECK(report.sparse_count() == 2);
}

TEST_CASE("pruning zeroes the weakest blocks") {
  const Graph graph = one_layer(Array::of<float>({4, 2}, {1, -5, 1, 0, 3, 2, 3, -2}), 1);
  const SparsifyOptions options{.block = BlockShape{2, 1}, .prune = 0.5, .force = true};
  support::check_close(dense_weight(sparsify(graph, options), {4, 2}, "w.pruned").view(),
                       Array::of<float>({4, 2}, {0, -5, 0, 0, 3, 0, 3, 0}).view(), 0);
  CHECK(decision(graph, {.prune = 0.5, .keep = {"w"}}).zeros == 0.125);
  CHECK_THROWS_WITH(sparsify(graph, {.keep = {"v"}}), doctest::Contains("a weight 'v' to keep"));
  CHECK_THROWS_WITH(sparsify(graph, {.prune = 90}), doctest::Contains("from 0 to 1"));
}

TEST_CASE("a sparse weight keeps its format unless another is asked for") {
  Dice dice(2);
  const Graph dense = one_layer(dice.thin(DType::f32, {9, 7}, 30), 5);
  const Graph sparse = forced(dense, {2, 2});
  CHECK(sparse[sparse.outputs()[0].id].name == "layer");
  CHECK(to_text(sparsify(sparse)).view() == to_text(sparse).view());
  CHECK(to_text(forced(sparse, {4, 1})).view() == to_text(forced(dense, {4, 1})).view());
}

TEST_CASE("a weight that is computed, or that others read too, becomes sparse") {
  Dice dice(3);
  Graph dense;
  const Var tied = dense.param("tied", dice.thin(DType::f32, {6, 6}, 40));
  const Var masked = dense.param("w", dice.dense(DType::f32, {6, 6})) *
                     dense.param("mask", dice.thin(DType::f32, {6, 6}, 40));
  const Var x = dense.input("x", DType::f32, {5, 6});
  dense.output("y", linear(tanh(matmul(tanh(matmul(x, tied)), masked)), tied) + sum(tied, {0}));
  const Graph sparse = forced(dense, {2, 1});
  CHECK(count_steps(check_equals_dense(sparse, dense), "sparse") == 3);
  CHECK(sparse.params().size() == 6);
  CHECK(sparse.weight("tied.rearranged").rank() == 3);
}

TEST_CASE("products inside loops and branches become sparse") {
  Dice dice(6);
  Graph dense;
  const auto weight = [&](const char* name) {
    return dense.param(name, dice.thin(DType::f32, {6, 6}, 40));
  };
  const auto step = [](Var trip, Span<Var> state, Span<Var> given) {
    const Var next = if_else(
        trip < 1, {tanh(matmul(state[0], given[0])), given[1]},
        [](Span<Var> x) { return Vec<Var>{linear(x[0], x[1])}; },
        [](Span<Var> x) { return Vec<Var>{-x[0]}; })[0];
    return Vec<Var>{trip < 9, matmul(next, given[2]) + sum(given[2], {0})};
  };
  dense.output("y", loop(dense.scalar(DType::i64, 3), {dense.input("x", DType::f32, {5, 6})},
                         {weight("a"), weight("b"), weight("summed")}, step)[0]);
  const Graph sparse = forced(dense, {2, 1});
  CHECK(sparse.params().size() == 9);
  // Three trips read the first weight and one the second. The third is needed dense.
  CHECK(count_steps(check_equals_dense(sparse, dense), "sparse") == 4);
  CHECK(to_text(forced(sparse, {4, 1})).view() == to_text(forced(dense, {4, 1})).view());
}

TEST_CASE("gradients through sparse layers match finite differences") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Graph dense;
    const Var x = dense.input("x", DType::f64, {2, 3, 4, 4});
    const Var filters = dense.param("filters", dice.thin(DType::f64, {5, 3, 2, 2}, 30));
    const Var features = flatten(tanh(conv(x, filters, {.stride = 2})));
    dense.output("y", sin(linear(features, dense.param("w", dice.thin(DType::f64, {3, 20}, 30)))));
    const Graph sparse = forced(dense, dice.block());
    const auto check = check_gradients(sparse, inputs_for(sparse), {"@inputs", "@params"});
    CHECK_MESSAGE(static_cast<bool>(check), check.description);
  }
}

TEST_CASE("training lowers the loss and keeps the pattern") {
  Dice dice(5);
  const Array before = dice.thin(DType::f32, {9, 7}, 40);
  Graph model = forced(one_layer(before, 16), {});
  Trainer trainer(with_loss(model, [](Var y) { return mean((y - 1) * (y - 1)); }), {},
                  Sgd{.learning_rate = 0.5});
  const Vec<Array> inputs = inputs_for(model);
  const double first = trainer.step(inputs);
  for (int step = 0; step < 20; ++step) trainer.step(inputs);
  CHECK(trainer.step(inputs) < 0.9 * first);
  for (const auto& [name, value] : trainer.weights()) model.set_weight(name, value);
  const Array after = dense_weight(model, {9, 7});
  for (Index i = 0; i < before.size(); ++i)
    CHECK((after.get<float>(i) == before.get<float>(i)) == (before.get<float>(i) == 0));
}
