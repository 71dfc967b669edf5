// PyTorch's `EmbeddingBag`. The values that it gives are in tests/cases/bags.

#include <algorithm>
#include <support/paths.hpp>

#include <tenon/grad.hpp>

#include "models.hpp"

using namespace models;

namespace {

Graph exported_by(const std::string& exporter) {
  return onnx::load(support::source_path("tests/cases/bags/" + exporter + "/model.onnx"));
}

Index count_loops(const Graph& graph) {
  Index loops = 0;
  for (NodeId id = 0; id < graph.size(); ++id) loops += graph[id].is(ops::loop) ? 1 : 0;
  return loops;
}

/// Trip i sums the rows from `offsets[i]` to the element i of `ends`, after `change` has made
/// "rows" of them, as "part".
Graph summing_loop(const std::string& ends, const std::string& change) {
  const proto::Graph body =
      graph({typed("i", {}, DType::i64), typed("on", {}, DType::boolean)},
            {node("Unsqueeze", {"i", "zero"}, {"at"}), node("Gather", {"offsets", "at"}, {"from"}),
             node("Gather", {ends, "at"}, {"to"}), node("Slice", {"x", "from", "to"}, {"part"}),
             node(change, {"part"}, {"rows"}),
             node("ReduceSum", {"rows", "zero"}, {"row"}, {integer("keepdims", 0)})},
            {"on", "row"});
  proto::Model source = model(graph({typed("x", {"n", "1"}), typed("offsets", {"3"}, DType::i64)},
                                    {node("Slice", {"offsets", "one", "three"}, {"next"}),
                                     node("Add", {"offsets", "three"}, {"later"}),
                                     node("Loop", {"two", ""}, {"y"}, {subgraph("body", body)})}));
  add_weight(source, "zero", list({0}));
  add_weight(source, "one", list({1}));
  add_weight(source, "two", Array::of<Index>({}, {2}));
  add_weight(source, "three", list({3}));
  return imported(source);
}

using Values = std::vector<double>;

} // namespace

TEST_CASE("no form of bag stays a loop") {
  CHECK(count_loops(exported_by("default_exporter")) == 0);
  CHECK(count_loops(exported_by("torchscript_exporter")) == 0);
}

TEST_CASE("rows outside the bags count for nothing, and offsets must be in order") {
  const Graph bags = summing_loop("next", "Identity");
  const Array x = Array::of<float>({5, 1}, {1, 2, 4, 8, 16});
  CHECK(count_loops(bags) == 0);
  CHECK(run(bags, {x, list({1, 3, 4})}) == Values{6, 8});
  CHECK(run(bags, {x, list({0, 9, 9})}) == Values{31, 0});
  CHECK_FAILS(run(bags, {x, list({3, 1, 4})}), "offsets must not be negative or decrease");

  const Array slopes = evaluate(grad(bags, {"x"}), {x, list({1, 3, 4})})[1];
  for (Index i = 0; i < 5; ++i) CHECK(slopes.get<float>(i) == (i == 0 || i == 4 ? 0 : 1));
}

TEST_CASE("bools are saved to be reduced as bytes, since one bag has no neighbour to compare") {
  Graph extremes;
  const Var x = extremes.input("x", DType::boolean, {unknown});
  extremes.output("any", amax(x));
  extremes.output("all", amin(x));
  proto::Model saved = detail::export_model(extremes);
  CHECK(std::ranges::count(saved.graph.nodes, "Cast", &proto::Node::op_type) >= 3);
  saved.metadata.clear();
  const Vec<Array> of_none = evaluate(imported(saved), {Array(DType::boolean, {0})});
  CHECK_FALSE(of_none[0].get<bool>(0));
  CHECK(of_none[1].get<bool>(0));
}

TEST_CASE("a loop that only resembles one over bags keeps its meaning") {
  const Array x = Array::of<float>({5, 1}, {1, 2, 4, 8, 16});
  CHECK(run(summing_loop("later", "Identity"), {x, list({0, 1, 2})}) == Values{7, 14});
  CHECK(run(summing_loop("next", "Neg"), {x, list({3, 1, 4})}) == Values{0, -14});
}
