// Building sparse arrays, saving them, and refusing bad ones.
#include <support/paths.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>

#include "support.hpp"

using namespace sparse_support;
namespace proto = detail::proto;

namespace {

template <class T> Vec<T> elements(const Array& array) { return Span<T>(array.values<T>()); }

Array integers(Span<std::int32_t> values) {
  return Array::of<std::int32_t>({values.size()}, values);
}

/// A 5x3 weight in three blocks of 2x2, with the columns {0, 1, 0} and the row starts {0, 2, 2, 3}.
Graph small_model() {
  Graph graph;
  const Array weight = Array::of<float>({5, 3}, {1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0});
  const Var w = sparse_param(graph, "fc.weight", SparseArray::from_dense(weight, {2, 2}));
  graph.output("y", linear(graph.input("x", DType::f32, {2, 3}), w));
  return graph;
}

} // namespace

TEST_CASE("blocks are found row by row, and padded where they overhang") {
  const Graph graph = small_model();
  CHECK(elements<float>(graph.weight("fc.weight")) ==
        Vec<float>{1, 0, 0, 0, 2, 0, 0, 0, 0, 3, 0, 0});
  CHECK(elements<int>(graph.weight("fc.weight.columns")) == Vec<int>{0, 1, 0});
  CHECK(elements<int>(graph.weight("fc.weight.row_starts")) == Vec<int>{0, 2, 2, 3});
}

TEST_CASE("COO entries are sorted and summed") {
  const Array values = Array::of<double>({5}, {1, 2, 3, 4, 5});
  const auto build = [&](BlockShape block) {
    return SparseArray::from_coo({3, 3}, {2, 0, 2, 0, 1}, {1, 2, 1, 0, 0}, values, block);
  };
  const SparseArray csr = build({});
  CHECK(elements<double>(csr.values) == Vec<double>{4, 2, 5, 4});
  CHECK(elements<int>(csr.columns) == Vec<int>{0, 2, 0, 1});
  CHECK(elements<int>(csr.row_starts) == Vec<int>{0, 2, 3, 4});
  CHECK(elements<double>(build({2, 2}).to_dense()) == Vec<double>{4, 0, 2, 5, 0, 0, 0, 4, 0});
  CHECK_THROWS_WITH(SparseArray::from_coo({3, 3}, {0, 0, 0, 0, 3}, {0, 0, 0, 0, 0}, values),
                    doctest::Contains("entry 4 is at [3,0], outside [3,3]"));
  CHECK_THROWS_WITH(build({0, 1}), doctest::Contains("a block's sides"));
}

TEST_CASE("a file with a bad pattern is refused at load, naming the weight") {
  const auto check_refused = [](std::string_view name, const Array& wrong, const char* cause) {
    proto::Model model = detail::export_model(small_model());
    for (proto::Tensor& tensor : model.graph.initializers)
      if (tensor.name == name) tensor = proto::to_tensor(tensor.name, wrong);
    for (const bool has_listing : {true, false}) {
      if (!has_listing) model.metadata.clear();
      CHECK_THROWS_WITH(detail::import_model(model, {}), doctest::Contains("weight 'fc.weight'"));
      CHECK_THROWS_WITH(detail::import_model(model, {}), doctest::Contains(cause));
    }
  };
  check_refused("fc.weight.columns", integers({0, 2, 0}), "column 2 is out of range");
  check_refused("fc.weight.columns", integers({0, -1, 0}), "column -1 is out of range");
  check_refused("fc.weight.columns", integers({0, 1}), "a column for each block");
  check_refused("fc.weight.row_starts", integers({1, 2, 2, 3}), "begin at 1");
  check_refused("fc.weight.row_starts", integers({0, 2, 1, 3}), "fall from 2 to 1");
  check_refused("fc.weight.row_starts", integers({0, 2, 2, 4}), "end at 4");
  check_refused("fc.weight.row_starts", integers({0, 2, 2, 2}), "before the blocks do");
  check_refused("fc.weight", Array(DType::f32, {3, 4, 1}), "block size");
  check_refused("fc.weight", Array(DType::f32, {3, 0, 2}), "a block's sides");
}

TEST_CASE("the saved function computes the weight from standard operators") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    const Array weight = dice.thin(dice.pick({DType::f32, DType::f64, DType::f16}),
                                   dice.numbers(dice.between(2, 4), 1, 6));
    const SparseArray tight = SparseArray::from_dense(weight, dice.block());
    Graph graph;
    const Index capacity = tight.columns.size() + dice.between(0, 1);
    graph.output("y", sparse_param(graph, "w", tight.with_capacity(capacity)));
    proto::Model model = detail::export_model(graph);
    // Under another name it is a function like any other.
    model.functions.at(0).name = "Unknown";
    for (proto::Node& node : model.graph.nodes)
      if (node.domain == "tenon") node.op_type = "Unknown";
    const Graph expanded = detail::import_model(model, {}).graph;
    CHECK(to_text(expanded).view().find("block_sparse") == std::string_view::npos);
    support::check_close(evaluate(expanded, {})[0].view(), weight.view(), 0);
  }
}

TEST_CASE("a file that another tool has rewritten still loads as sparse") {
  const Graph graph = small_model();
  proto::Model model = detail::export_model(graph);
  model.metadata.clear();
  const Profile steps = check_equals_dense(detail::import_model(model, {}).graph, graph);
  CHECK(count_steps(steps, "sparse") + count_steps(steps, "sparse_unrolled") == 1);
}
