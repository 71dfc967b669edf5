// Models that cannot be run are refused, with the place and the cause.

#include <support/paths.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>

#include "models.hpp"

using namespace models;

namespace {

Graph import_nodes(const std::vector<proto::Node>& nodes, Index opset = 19) {
  return imported(
      model(graph({typed("x", {"1", "2", "4", "4"}), typed("v", {"3"})}, nodes), opset));
}

/// A model that calls `f0`, where each function calls `callee(its number)` twice.
template <class Callee> proto::Model with_functions(int count, const Callee& callee) {
  proto::Model source = model(graph({typed("x", {"1"})}, {node("f0", {"x"}, {"y"})}));
  for (int i = 0; i < count; ++i) {
    proto::Function& function = source.functions.emplace_back();
    function.name = detail::join('f', i);
    function.inputs = {"a"};
    function.outputs = {"c"};
    function.nodes = {node(callee(i), {"a"}, {"b"}), node(callee(i), {"b"}, {"c"})};
  }
  return source;
}

} // namespace

TEST_CASE("all that is unsupported is listed at once") {
  const proto::Graph branch = graph({}, {node("Hidden", {"x"}, {"h"})}, {"h"});
  proto::Model source = model(graph({typed("x", {"1"}), typed("words", {"1"})},
                                    {node("Mystery", {"x"}, {"a"}), node("Mystery", {"a"}, {"b"}),
                                     node("Relu", {"b"}, {"c"}, {integer("slope", 1)}),
                                     node("Cast", {"c"}, {"d"}, {integer("to", 14)}),
                                     node("If", {"d"}, {"y"}, {subgraph("then_branch", branch)})}));
  source.graph.inputs[1].type.elem_type = 8;
  CHECK(detail::find_unsupported(source) ==
        Names{"attribute 'slope' of Relu (node 'c')", "element type complex64 (node 'd')",
              "element type string (input 'words')", "operator Hidden (node 'h')",
              "operator Mystery (node 'a' and 1 more)"});
  CHECK_FAILS(imported(source), "operator Hidden (node 'h')\n  operator Mystery");
}

TEST_CASE("an error names the file, the node and the cause") {
  const support::ScratchFolder folder;
  const proto::Model source =
      model(graph({typed("x", {"2", "3"})}, {node("MatMul", {"x", "x"}, {"y"})}));
  const std::string path = folder.write("bad.onnx", proto::serialize(source));
  CHECK_FAILS(onnx::load(path),
              "bad.onnx: node 'y' (MatMul): matmul: inner extents differ: float32[2,3]");
}

TEST_CASE("each opset has its own attributes and inputs") {
  const proto::Node with_attribute = node("ReduceMax", {"x"}, {"y"}, {integers("axes", {1})});
  CHECK(import_nodes({with_attribute}, 17).size() > 0);
  CHECK_FAILS(import_nodes({with_attribute}, 18),
              "attribute 'axes' does not apply here, in opset 18");
  CHECK_FAILS(import_nodes({node("Clip", {"x", "v"}, {"y"})}, 10), "there are 2 inputs");
  CHECK_FAILS(import_nodes({node("Gelu", {"x"}, {"y"})}, 19), "Gelu in opset 19, older than 20");
  CHECK_FAILS(import_nodes({node("Relu", {"x"}, {"y"})}, 99), "opset 99, newer than");
}

TEST_CASE("broken wiring is refused") {
  CHECK_FAILS(import_nodes({node("Neg", {"nowhere"}, {"y"})}),
              "nothing defines the value 'nowhere'");
  CHECK_FAILS(import_nodes({node("Neg", {"y"}, {"a"}), node("Neg", {"a"}, {"y"})}),
              "depends on itself");
  CHECK_FAILS(import_nodes({node("Neg", {"x"}, {"y"}), node("Abs", {"x"}, {"y"})}),
              "defined twice");
  CHECK_FAILS(import_nodes({node("Neg", {"x"}, {"y", "z"})}), "there are 2 outputs");
  CHECK_FAILS(import_nodes({node("Add", {"x"}, {"y"})}), "input 1: a tensor is needed");
}

TEST_CASE("malformed operands and attributes are refused") {
  const auto refuses = [](const proto::Node& bad, const char* words) {
    CHECK_FAILS(import_nodes({bad}), words);
  };
  refuses(node("Conv", {"x", "v"}, {"y"}), "the weight is float32[3], but needs at least 3 axes");
  refuses(node("MaxPool", {"x"}, {"y"}), "'kernel_shape' is missing");
  refuses(node("MaxPool", {"x"}, {"y"},
               {integers("kernel_shape", {2, 2}), integers("strides", {0, 1})}),
          "out of range");
  refuses(node("Softmax", {"x"}, {"y"}, {integer("axis", 4)}), "axis 4 is out of range");
  refuses(node("Softmax", {"x"}, {"y"}, {text("axis", "last")}), "has the wrong type");
  refuses(node("Resize", {"x", "", "v"}, {"y"}, {text("mode", "lanczos")}), "cannot be 'lanczos'");
  refuses(node("DepthToSpace", {"x"}, {"y"}, {integer("blocksize", Index{1} << 40)}), "cannot be");
  refuses(node("Einsum", {"v"}, {"y"}, {text("equation", "ij->i")}),
          "does not fit its operand: float32[3], for 'ij->i'");
  refuses(node("LSTM", {"x", "x", "x"}, {"y"}), "needs 3 axes");
  refuses(node("Split", {"v"}, {"y", "z"}, {integer("num_outputs", 3)}), "'num_outputs'");
}

TEST_CASE("a result with too many elements or axes is refused") {
  // Evaluated by the compiler, where an overflow would be an error.
  static_assert(!detail::is_traceable(DType::i64, {Index{1} << 32, Index{1} << 32}));
  const auto column_and_row = {typed("a", {"4294967296", "1"}, DType::i64),
                               typed("b", {"4294967296"}, DType::i64)};
  CHECK_FAILS(imported(model(graph(column_and_row, {node("Add", {"a", "b"}, {"y"})}))),
              "too large");
  CHECK_FAILS(
      import_nodes({node("Unsqueeze", {"v"}, {"y"}, {integers("axes", detail::iota(0, max_rank))})},
                   11),
      "more axes than TENON_MAX_RANK");
}

TEST_CASE("functions may not recurse, or expand without bound") {
  const auto in_a_ring = [](int i) { return detail::join('f', (i + 1) % 2); };
  CHECK_FAILS(imported(with_functions(2, in_a_ring)), "the function 'f0' calls itself");
  const auto in_a_tree = [](int depth) {
    return with_functions(depth,
                          [&](int i) { return i + 1 < depth ? detail::join('f', i + 1) : "Neg"; });
  };
  CHECK(imported(in_a_tree(5)).size() == 33);
  CHECK_FAILS(detail::import_model(in_a_tree(10), {.max_expanded_nodes = 1000}),
              "more than 1000 nodes");
  // At the first call, before any of it is built.
  CHECK_FAILS(imported(in_a_tree(40)), "(f0): functions and subgraphs expand to more than 1000000");
  CHECK_FAILS(imported(in_a_tree(100)), "nest more than 64 deep");
}

TEST_CASE("dropout in training mode drops an element or doubles it") {
  const Graph loaded =
      imported(model(graph({typed("x", {"1"}), typed("trains", {}, DType::boolean)},
                           {node("Dropout", {"x", "", "trains"}, {"y"})})));
  CHECK(run(loaded, {floats({4}), Array::of<bool>({}, {false})}) == std::vector<double>{4});
  const double kept = run(loaded, {floats({4}), Array::of<bool>({}, {true})})[0];
  CHECK((kept == 0 || kept == 8));
}
