// `--carry` and `--steps`.
#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ops/operators.hpp>

#include "command/tenon.hpp"

using namespace command;
using namespace tenon;

TEST_CASE("run carries outputs to inputs, and gives all the outputs in the model's order") {
  const support::ScratchFolder folder;
  Graph graph;
  const Var total = graph.input("total", DType::f32, {1});
  const Var x = graph.input("x", DType::f32, {1});
  graph.output("sum", total + x);
  graph.output("before", total * 10);
  const std::string model = folder.path("model.onnx");
  onnx::save(model, graph);
  const std::string two = folder.path("two.npy");
  save_npy(two, Array::of<float>({1}, {2}).view());

  const std::string out =
      succeeds({"run", model, "-i", "x=" + two, "--carry", "sum=total", "--steps", "3"});
  check_holds(out, "output_0 'sum': float32[1] = [6]");
  check_holds(out, "output_1 'before': float32[1] = [40]");
  check_holds(
      succeeds({"run", model, "-i", two, "-i", two, "--carry", "sum=total", "--steps", "3"}),
      "'sum': float32[1] = [8]");

  check_fails({"run", model, "--carry", "sum"}, 2, "OUTPUT=INPUT");
  check_fails({"run", model, "--steps", "0"}, 2, "--steps");
  check_fails({"run", model, "--carry", "sum=none"}, 1, "no input 'none'");
  check_fails({"run", model, "--carry", "sum=total"}, 1, "missing input 'x'");
  check_fails({"run", model, "--carry", "sum=total", "--carry", "sum=x"}, 1, "to both");
}

TEST_CASE("a decoder's caches and its attention mask grow from step to step") {
  const std::string folder = case_path("decoders/gpt2_traced/");
  const std::string carry = "present.*=past_key_values.*";
  const Result result = run_tenon({"run", folder + "model.onnx", "--carry", carry, "--steps", "4",
                                   "-i", folder + "test_data_set_0/input_0.pb", "-i",
                                   folder + "test_data_set_0/input_1.pb"});
  CHECK(result.err == "");
  check_holds(result.out, "output_4 'present.1.value': float32[2,4,12,4]");
  check_holds(succeeds({"bench", folder + "model.onnx", "--carry", carry, "--dim", "past=9",
                        "--dim", "total=10", "--steps", "5", "--seconds", "0", "--profile"}),
              "cached_attention");
}

TEST_CASE("bench makes up inputs that fit the given ones and the caches") {
  const std::string folder = case_path("decoders/gpt2_traced/");
  const std::string model = folder + "model.onnx";
  const std::string two_prompts = folder + "test_data_set_0/input_0.pb";
  check_holds(succeeds({"bench", model, "-i", two_prompts, "--carry", "present.*=past_key_values.*",
                        "--dim", "past=9", "--steps", "3", "--seconds", "0", "--profile"}),
              "cached_attention");
  succeeds(
      {"bench", model, "-i", two_prompts, "--dim", "past=1", "--dim", "total=4", "--seconds", "0"});
}
