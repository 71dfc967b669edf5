#include <filesystem>
#include <sstream>

#include "command/tenon.hpp"

using namespace command;

TEST_CASE("every case is still right after optimising in place, and twice equals once") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(case_path(""))) {
    if (entry.path().filename() != "model.onnx") continue;
    INFO(entry.path().string());
    const support::ScratchFolder folder;
    std::filesystem::copy(entry.path().parent_path(), folder.path(),
                          std::filesystem::copy_options::recursive);
    const std::string model = folder.path("model.onnx");
    succeeds({"optimize", model, "-o", model});
    succeeds({"check", folder.path()});
    succeeds({"optimize", model, "-o", folder.path("twice.onnx")});
    CHECK(support::read_file(model) == support::read_file(folder.path("twice.onnx")));
  }
}

TEST_CASE("each listed pass runs alone, and an unknown one lists them") {
  const support::ScratchFolder folder;
  const std::string model = case_path("rewrites/batchnorm_after_scaled_gemm/model.onnx");
  const std::string output = folder.path("out.onnx");
  std::istringstream lines(succeeds({"optimize", "--list-passes"}));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const std::string name = line.substr(0, line.find(' '));
    succeeds({"optimize", model, "-o", output, "--passes", name});
    check_fails({"optimize", model, "-o", output, "--passes", "dead-code,bogus"}, 2, name);
  }
  CHECK(count > 1);
  check_fails({"optimize", model}, 2, "-o");
}

TEST_CASE("rules that change rounding can be left out") {
  const support::ScratchFolder folder;
  const std::string model = case_path("rewrites/batchnorm_after_scaled_gemm/model.onnx");
  const std::string output = folder.path("out.onnx");
  succeeds({"optimize", model, "-o", output, "--keep-rounding"});
  check_holds(succeeds({"inspect", output}), "BatchNormalization");
  succeeds({"optimize", model, "-o", output});
  CHECK(succeeds({"inspect", output}).find("BatchNormalization") == std::string::npos);
}
