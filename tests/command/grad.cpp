#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

#include "support/arrays.hpp"
#include "tenon.hpp"

using namespace command;

namespace {

const std::string conv_case = "gradients/grouped_dilated_conv/";

tenon::Array conv_case_array(const std::string& name) {
  namespace proto = tenon::detail::proto;
  return proto::to_array(
      proto::read_tensor(case_path(conv_case + "test_data_set_0/" + name + ".pb")));
}

} // namespace

TEST_CASE("grad adds one output for each name, in the order given") {
  const support::ScratchFolder folder;
  const std::string out = folder.path("grad.onnx");
  check_holds(succeeds({"grad", case_path(conv_case + "model.onnx"), "-o", out, "--wrt",
                        "@params,@inputs"}),
              "3 gradients");
  const auto results = tenon::Session(tenon::onnx::load(out)).run({conv_case_array("input_0")});
  tenon::Index next = 0;
  for (const char* name : {"output_0", "gradient_1", "gradient_2", "gradient_0"})
    support::check_close(results[next++].view(), conv_case_array(name).view());
}

TEST_CASE("with --cotangent the output's weights are the last input") {
  const support::ScratchFolder folder;
  const std::string out = folder.path("grad.onnx");
  succeeds(
      {"grad", case_path(conv_case + "model.onnx"), "-o", out, "--wrt", "bias", "--cotangent"});
  const tenon::Array weights(tenon::DType::f32, conv_case_array("output_0").shape());
  weights.set(0, 3.0);
  const auto results =
      tenon::Session(tenon::onnx::load(out)).run({conv_case_array("input_0"), weights});
  CHECK(results[1].get<float>(0) == 3);
  CHECK(results[1].get<float>(1) == 0);
}

TEST_CASE("grad refuses wrong names and calls") {
  const support::ScratchFolder folder;
  const std::string model = case_path(conv_case + "model.onnx");
  check_fails({"grad", model, "-o", folder.path("a"), "--wrt", "nothing"}, 1, "'nothing'");
  check_fails({"grad", model, "-o", folder.path("a"), "--wrt", "bias,"}, 2, "empty name");
  check_fails({"grad", model, "-o", folder.path("a")}, 2, "--wrt");
}
