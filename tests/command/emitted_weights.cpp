// An emitted model's weights are those of its file. The expected values are PyTorch's.
#include <tenon/io/onnx/weights.hpp>

#include "command/data/released.hpp"
#include "command/tenon.hpp"
#include "policy.hpp"
#include "train/exported.hpp"

using namespace tenon;

void run_other_policy(const float* x, float* y);

namespace {

Array output_with(const Weights& weights) {
  Vec<Array> outputs;
  policy::Model(weights).run_into({exported::input()}, outputs);
  return outputs[0];
}

} // namespace

TEST_CASE("an emitted model takes a retrained state_dict or ONNX file") {
  exported::check_output(output_with(policy::load_weights()), "policy");
  exported::check_output(output_with(onnx::load_weights(exported::path("policy.onnx"))), "policy");
  exported::check_output(output_with(exported::state("retrained")), "retrained");
  Weights retrained = onnx::load_weights(exported::path("retrained.onnx"));
  exported::check_output(output_with(retrained), "retrained");

  // The factor 0.7 is built in. The exporter merged it with `lift`, which was equal to it.
  retrained["lift#constant"] = Array::of<float>({}, {0.9F});
  CHECK_THROWS_WITH(output_with(retrained), doctest::Contains("differs from the value"));
  Weights deeper = exported::state("retrained");
  deeper["fc2.weight"] = deeper.at("fc.weight");
  CHECK_THROWS_WITH(output_with(deeper), doctest::Contains("'fc2.weight'"));
  exported::check_output(output_with(weights_for(policy::net, deeper)), "retrained");
}

TEST_CASE("a shared library runs its own model, though another has its name") {
  const Array y(DType::f32, {1, 5, 2});
  run_other_policy(exported::input().values<float>().data(), y.values<float>().data());
  exported::check_output(y, "retrained");
}

TEST_CASE("a header that release 0.1.0 emitted still runs") {
  released::Model model(released::load_weights());
  CHECK(model(Tensor<float, 1, 1>{1})(0, 0) == 9);
}

TEST_CASE("the depfile names the external data") {
  const support::ScratchFolder folder;
  for (const std::string name : {"retrained.onnx", "retrained.onnx.data"})
    folder.write(name, support::read_file(exported::path(name)));
  command::succeeds({"emit", folder.path("retrained.onnx"), "-o", folder.path("a b"), "--depfile",
                     folder.path("rule")});
  const std::string rule = support::read_file(folder.path("rule"));
  command::check_holds(rule, "a\\ b/model.hpp: ");
  command::check_holds(rule, "/retrained.onnx.data\n");
}
