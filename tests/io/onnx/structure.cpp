// What becomes of a file's names, weights, shapes and order.

#include <cstdlib>
#include <fstream>

#include <support/paths.hpp>

#include "models.hpp"

#include <tenon/io/onnx/convert.hpp>

using namespace models;
using Values = std::vector<double>;

TEST_CASE("floating-point initializers are weights in file order, even if listed as inputs") {
  proto::Model source =
      model(graph({typed("a/b:0", {"2"}), typed("x", {"2"})},
                  {node("Mul", {"x", "a/b:0"}, {"m"}), node("Add", {"m", "é \""}, {"s"}),
                   node("Reshape", {"s", "shape"}, {"y"})}));
  add_weight(source, "é \"", floats({10, 20}));
  add_weight(source, "shape", list({2, 1}));
  add_weight(source, "unused", floats({0}));
  add_weight(source, "a/b:0", floats({2, 3}));
  Graph loaded = imported(source);
  Names weights;
  for (const NodeId id : loaded.params()) weights.emplace_back(loaded[id].name);
  CHECK(weights == Names{"é \"", "unused", "a/b:0"});
  CHECK(run(loaded, {floats({1, 1})}) == Values{12, 23});
  loaded.set_weight("a/b:0", floats({0, 1}));
  CHECK(run(loaded, {floats({1, 1})}) == Values{10, 21});
  loaded.set_weight("a/b:0", Array::of<BFloat16>({2}, {BFloat16(0.5F), BFloat16(-2.F)}));
  CHECK(run(loaded, {floats({1, 1})}) == Values{10.5, 18});
  CHECK_FAILS(loaded.set_weight("a/b:0", list({1, 2})),
              "is int64[2], but the model needs float32[2]");
}

TEST_CASE("scales that decide a shape are fixed at load") {
  proto::Model source =
      model(graph({typed("x", {"2"})}, {node("Resize", {"x", "", "scales"}, {"y"})}));
  add_weight(source, "scales", floats({2}));
  const Graph loaded = imported(source);
  CHECK(loaded.params().empty());
  CHECK(loaded[loaded.outputs()[0].id].shape == IntSpan{4});
  CHECK(run(loaded, {floats({1, 2})}) == Values{1, 1, 2, 2});
}

TEST_CASE("a sparse initializer is a dense weight") {
  proto::Model source = model(graph({}, {node("Neg", {"w"}, {"y"})}));
  source.graph.sparse_initializers.push_back(
      {proto::to_tensor("w", floats({5, 7})), proto::to_tensor("", list({1, 2})), {2, 2}});
  CHECK(run(imported(source), {}) == Values{0, -5, -7, 0});
}

TEST_CASE("symbols, declared shapes, origins and metadata are kept") {
  proto::Model source = model(graph({typed("x", {"batch", "3"})},
                                    {node("Concat", {"x", "x"}, {"y"}, {integer("axis", 0)})}));
  source.graph.nodes[0].name = "twice";
  source.graph.outputs = {typed("y", {"double_batch", "3"})};
  source.metadata = {{"licence", "none"}};
  const Graph loaded = imported(source);
  const Graph::Output& output = loaded.outputs()[0];
  CHECK(loaded.symbol_name(loaded[loaded.inputs()[0]].shape[0]) == "batch");
  CHECK(loaded.symbol_name(output.declared_shape[0]) == "double_batch");
  CHECK(loaded[output.id].name == "twice");
  CHECK(loaded.metadata[0].value.view() == "none");
}

TEST_CASE("a long chain loads in any order") {
  constexpr int length = 100'000;
  proto::Model source = model(graph({typed("v0", {"1"})}, {}, {detail::join('v', length)}));
  for (int i = length; i > 0; --i)
    source.graph.nodes.push_back(node("Neg", {detail::join('v', i - 1)}, {detail::join('v', i)}));
  const Graph loaded = imported(source);
  CHECK(loaded.size() == length + 1);
  CHECK(run(loaded, {floats({3})}) == Values{3});
}

TEST_CASE("a node comes after what its subgraphs capture") {
  const proto::Graph branch = graph({}, {}, {"late"});
  const proto::Node choice =
      node("If", {"c"}, {"y"},
           {subgraph("then_branch", branch), subgraph("else_branch", graph({}, {}, {"x"}))});
  const Graph loaded = imported(model(graph({typed("c", {}, DType::boolean), typed("x", {"1"})},
                                            {choice, node("Neg", {"x"}, {"late"})})));
  CHECK(run(loaded, {Array::of<bool>({}, {true}), floats({2})}) == Values{-2});
  CHECK(run(loaded, {Array::of<bool>({}, {false}), floats({2})}) == Values{2});
}

TEST_CASE("an input without a rank takes the shape it is given") {
  proto::Model source = model(graph({typed("x", {})}, {node("Transpose", {"x"}, {"y"})}));
  source.graph.inputs[0].type.shape.reset();
  CHECK_FAILS(imported(source), "input 'x' has no shape");
  const Graph loaded = detail::import_model(source, {.input_shapes = {{"x", {unknown, 2}}}}).graph;
  CHECK(run(loaded, {floats({1, 2, 3, 4}).reshaped({2, 2})}) == Values{1, 3, 2, 4});
  CHECK_FAILS(detail::import_model(source, {.input_shapes = {{"x", {1}}, {"z", {1}}}}),
              "no input 'z'");
}

TEST_CASE("the manual lists the operators") {
  const std::string path = support::source_path("docs/onnx.md");
  const std::string manual = support::read_file(path);
  const std::string current =
      manual.substr(0, manual.find("| Operator |")) + detail::operator_table();
  if (std::getenv("TENON_UPDATE_DOCS") != nullptr) std::ofstream(path) << current;
  CHECK_MESSAGE((support::read_file(path) == current), "run this test with TENON_UPDATE_DOCS=1");
}
