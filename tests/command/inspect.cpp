#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ops/matmul.hpp>

#include "command/tenon.hpp"

using namespace command;
using namespace tenon;

namespace {

/// [batch, 20] times [20, 10], where one weight in 200 is not zero.
std::string save_product(const support::ScratchFolder& folder, const std::string& input_name) {
  const Array weight(DType::f32, {20, 10});
  weight.set(3, 1.F);
  Graph graph;
  const Var x = graph.input(input_name, DType::f32, {graph.symbol("batch"), 20});
  graph.output("y", matmul(x, graph.param("w", weight)));
  onnx::save(folder.path("model.onnx"), graph);
  return folder.path("model.onnx");
}

} // namespace

TEST_CASE("inspect shows the interface, the operators and the cost") {
  const support::ScratchFolder folder;
  const std::string model = save_product(folder, "x");
  const std::string open = succeeds({"inspect", model});
  for (const char* part : {"float32[batch,20]", "float32[batch,10]", "MatMul", "800 B", "99.5%"})
    check_holds(open, part);

  const std::string fixed = succeeds({"inspect", model, "--dim", "batch=3", "--plan"});
  check_holds(fixed, "1200 (1.2 kFLOP)");
  check_holds(fixed, "Plan: 1 steps");
  check_holds(succeeds({"inspect", case_path("dynamic/data_dependent_size/model.onnx"), "--plan"}),
              "non_zero");
}

TEST_CASE("inspect shows a classifier's labels") {
  check_holds(succeeds({"inspect", case_path("classical/forest_of_strings/model.onnx")}),
              "'ash', 'birch', 'cedar'");
}

TEST_CASE("inspect lists every unsupported operator at once") {
  const support::ScratchFolder folder;
  auto model = detail::proto::read_model(case_path("rewrites/common_subexpression/model.onnx"));
  model.graph.nodes[0].op_type = "Frobnicate";
  model.graph.nodes[2].op_type = "Reticulate";
  const std::string path = folder.write("model.onnx", serialize(model));
  check_fails({"inspect", path}, 1, "Frobnicate");
  check_fails({"inspect", path}, 1, "Reticulate");
}

TEST_CASE("names cannot break out of a Graphviz label") {
  const support::ScratchFolder folder;
  const std::string dot = succeeds({"inspect", save_product(folder, "\"];\nevil\\"), "--dot"});
  CHECK(dot.starts_with("digraph"));
  check_holds(dot, R"(label="&quot;];?evil\\\nfloat32[batch,20]"];)");
}
