// Sparsifying a declared graph, and the pass of that name.
#include <tenon/tenon.hpp>

#include "support.hpp"

using namespace sparse_support;

namespace {

constexpr auto dense_net = graph([](Graph& g) {
  const auto image = input<float, 1, 3, 4, 4>(g, "x");
  const auto stem = relu(conv(image, param<float, 8, 3, 1, 1>(g, "stem")));
  const auto mixed = conv<{.pad = 1}>(stem, param<float, 6, 8, 3, 3>(g, "mix"));
  const auto tied = param<float, 10, 16>(g, "tied");
  const auto hidden = linear(reshape<6, 16>(mixed), tied);
  return matmul(matmul(hidden, tied), param<float, 16, 5>(g, "head"));
});

constexpr auto sparse_net = transformed(dense_net, [](const Graph& g) {
  return sparsify(g, {.block = BlockShape{2, 1}, .keep = {"stem"}});
});

constexpr Index count_sparse(const Graph& graph) {
  Index count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) count += graph[id].is_sparse() ? 1 : 0;
  return count;
}

static_assert(count_sparse(sparse_net.build()) == 3);
static_assert(count_sparse(run_passes(dense_net.build(), {"sparsify", "sparsify"})) == 4);

Weights pruned_weights(unsigned seed) {
  Dice dice(seed);
  return {{"stem", dice.dense(DType::f32, {8, 3, 1, 1})},
          {"mix", dice.thin(DType::f32, {6, 8, 3, 3}, 8)},
          {"tied", dice.thin(DType::f32, {10, 16}, 30)},
          {"head", dice.thin(DType::f32, {16, 5}, 30)}};
}

Graph dense_with(const Weights& weights) {
  Graph dense = dense_net;
  dense.set_weights(weights);
  return dense;
}

} // namespace

TEST_CASE("a sparsified model loads the dense model's weights, and gives its results") {
  Model<sparse_net> model(pruned_weights(1));
  for (const unsigned seed : {1U, 2U}) {
    const Graph dense = dense_with(pruned_weights(seed));
    const Array x = inputs_for(dense)[0];
    if (seed != 1) model.set_weights(pruned_weights(seed));
    support::check_close(model(view<float, 1, 3, 4, 4>(x)).array().view(),
                         evaluate(dense, {x})[0].view(), 2e-5);
  }
}

TEST_CASE("the same graph runs in a session, on the sparse kernels") {
  const Weights weights = pruned_weights(3);
  Graph sparse = sparse_net;
  sparse.set_weights(sparse_weights(sparse, weights));
  const Profile profile = check_equals_dense(sparse, dense_with(weights));
  CHECK(count_steps(profile, "sparse") >= 4);
  // Two outputs share a block, whichever axis of the weight they are on.
  CHECK(sparse.weight("tied").shape().from(1) == IntSpan{2, 1});
  CHECK(sparse.weight("head").shape().from(1) == IntSpan{1, 2});
}

TEST_CASE("weights without values are reported, and cannot be pruned") {
  SparsityReport report;
  sparsify(dense_net, {.keep = {"stem"}, .report = &report});
  CHECK(report.layers.size() == 4);
  CHECK(report.sparse_count() == 3);
  CHECK(report.layers.back().block == BlockShape{4, 1});
  CHECK_THROWS_WITH(sparsify(dense_net, {.prune = 0.5}), doctest::Contains("no values yet"));
}

TEST_CASE("the pass stores sparse the weights that are mostly zeros") {
  const Graph dense = dense_with(pruned_weights(4));
  RewriteReport report;
  const Graph sparse = run_passes(dense, {"sparsify"}, {.report = &report});
  CHECK(count_sparse(sparse) == 1);
  CHECK(sparse.find("mix.columns") >= 0);
  CHECK(report.fired("sparse-product") == 1);
  check_equals_dense(sparse, dense);
  CHECK(to_text(run_passes(sparse, {"sparsify"})).view() == to_text(sparse).view());
  CHECK(count_sparse(run_passes(dense, {"sparsify"}, {.may_change_special_values = false})) == 0);
}
