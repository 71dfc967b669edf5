#include <filesystem>

#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/ops/range.hpp>

#include "command/tenon.hpp"
#include "io/samples.hpp"

using namespace command;
using namespace tenon;

namespace {

Array case_array(const std::string& name) {
  return to_array(
      detail::proto::read_tensor(case_path("emit/many_operators/test_data_set_0/" + name + ".pb")));
}

Result run_emitted(const std::vector<std::string>& arguments) {
  return run_program(support::build_path("bin/emitted_program"), arguments);
}

} // namespace

TEST_CASE("an emitted program gives ONNX Runtime's results") {
  const support::ScratchFolder folder;
  for (const std::string name : {"input_0", "input_1"})
    save_npy(folder.path(name), case_array(name).view());
  const Result result = run_emitted(
      {"-i", folder.path("input_0"), "-i", folder.path("input_1"), "-o", folder.path("a/b")});
  REQUIRE_MESSAGE(result.status == 0, result.err);
  for (const std::string name : {"output_0", "output_1", "output_2"}) {
    const Array actual = load_npy(folder.path("a/b/" + name + ".npy"));
    const Array expected = case_array(name);
    REQUIRE(samples::type_of(actual) == samples::type_of(expected));
    for (Index i = 0; i < expected.size(); ++i)
      CHECK(actual.get<double>(i) == doctest::Approx(expected.get<double>(i)).epsilon(1e-4));
  }

  check_holds(run_emitted({"-i", folder.path("input_1")}).err,
              "is int64[2], but the model needs float32[1,2,5,5]");
  CHECK(run_emitted({"-i", folder.path("input_0")}).status == 1);
  CHECK(run_emitted({"-x"}).status == 2);
  check_holds(run_emitted({"--bench", "--seconds", "0"}).out, R"({"median_us":)");
}

TEST_CASE("large weights go in a file") {
  const support::ScratchFolder folder;
  const Array weight(DType::f32, {300, 300});
  for (Index i = 0; i < weight.size(); ++i) weight.set(i, i);
  Graph graph;
  const Var x = graph.input("x", DType::f32, {1, 300});
  graph.output("y", matmul(x, graph.param("w", weight)));
  onnx::save(folder.path("model.onnx"), graph);

  succeeds({"emit", folder.path("model.onnx"), "-o", folder.path(), "--name", "big"});
  check_holds(support::read_file(folder.path("big.hpp")), R"(load_own_weights("big.safetensors"))");
  CHECK(load_weights(folder.path("big.safetensors")).at("w").get<int>(89'999) == 89'999);
}

TEST_CASE("a batch norm that the file's weights forbid to fold is spelled out") {
  const support::ScratchFolder folder;
  for (const float scale : {2.F, 1e10F}) {
    Graph graph;
    const auto weight = [&](const char* name, IntSpan shape, float value) {
      return graph.param(name, Array::of<float>(shape, {value, value}));
    };
    const Var y = matmul(graph.input("x", DType::f32, {1, 1}), weight("w", {1, 2}, 1e15F));
    const Var ones = weight("ones", {2}, 1);
    graph.output("y", batch_norm(y, weight("scale", {2}, scale), ones, ones, ones));
    onnx::save(folder.path("model.onnx"), graph);
    succeeds({"emit", folder.path("model.onnx"), "-o", folder.path()});
    const std::string header = support::read_file(folder.path("model.hpp"));
    CHECK((header.find("batch_norm<") != std::string::npos) == (scale == 2));
  }
}

TEST_CASE("computed fill values, long ranges and sparse inputs are written as typed functions") {
  const support::ScratchFolder folder;
  Graph graph;
  const Var x = graph.input("x", DType::f32, {2, 3});
  graph.output("padded", pad_with(x, graph.input("fill", DType::f32, {}), {1, 0, -1, 2}));
  const Var unread = graph.input("unread", DType::f32, {});
  const Var amounts = graph.integers({0, 1, 0, 0});
  graph.output("repeated", graph.add(ops::pad, {x, amounts, unread}, ops::Pad{PadMode::edge}));
  const Var start = graph.scalar(DType::f32, 1);
  const Var limit = graph.scalar(DType::f32, 300'001);
  graph.output("steps", range(start, limit, graph.scalar(DType::f32, 3)));
  const Var values = graph.input("values", DType::f32, {2, 1, 1});
  const Var columns = graph.input("columns", DType::i32, {2});
  const Var row_starts = graph.input("row_starts", DType::i32, {4});
  graph.output("product", matmul(x, block_sparse(values, columns, row_starts, {3, 4})));
  onnx::save(folder.path("model.onnx"), graph);

  succeeds({"emit", folder.path("model.onnx"), "-o", folder.path()});
  const std::string header = support::read_file(folder.path("model.hpp"));
  check_holds(header, "pad_with<1, 0, -1, 2>(x_0, fill_1)");
  check_holds(header, R"(  input<float>(g, "unread");)");
  check_holds(header, "range<0, 100000, 1>(g)");
  check_holds(header, "block_sparse<3, 4>(values_");
}

TEST_CASE("a model that cannot be static is refused, naming the cause") {
  const support::ScratchFolder folder;
  const std::string output = folder.path("out");
  const std::string symbolic = case_path("dynamic/symbol_may_be_one/model.onnx");
  check_fails({"emit", symbolic, "-o", output}, 1, "input 'x' is float32[n,2]");
  check_fails({"emit", case_path("operators/slice_backward/model.onnx"), "-o", output}, 1,
              "(slice) cannot be static");
  check_fails({"emit", symbolic, "-o", output, "--name", "a b"}, 2, "identifier");
  CHECK(!std::filesystem::exists(output));

  succeeds({"emit", symbolic, "-o", output, "--dim", "n=2"});
  check_holds(support::read_file(output + "/model.hpp"), "input<float, 2, 2>");
}
