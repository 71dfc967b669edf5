// The seed of random operators.
#include "command/model_folder.hpp"
#include "command/tenon.hpp"
#include "io/onnx/models.hpp"

using namespace command;
using namespace models;

TEST_CASE("--seed chooses what random operators draw") {
  const ModelFolder folder(
      model(graph({}, {node("RandomUniform", {}, {"y"}, {integers("shape", {8})})})));
  const auto drawn_with = [&](const std::string& seed) {
    succeeds({"run", folder.file, "--seed", seed, "-o", folder.path("out")});
    return support::read_file(folder.path("out/output_0.npy"));
  };
  CHECK(drawn_with("1") == drawn_with("1"));
  CHECK(drawn_with("1") != drawn_with("2"));
}
