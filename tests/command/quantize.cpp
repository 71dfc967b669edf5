#include <filesystem>

#include "command/tenon.hpp"
#include "support/arrays.hpp"

#include <tenon/io/npy.hpp>

using namespace command;
using tenon::DType;

namespace {

/// The demonstration's network, which takes one image at a time, and where to save it.
struct Classifier : support::ScratchFolder {
  std::string model = support::source_path("examples/fashion_mnist/model.onnx");
  std::string result = path("quantized.onnx");

  std::string saved(const std::string& name, const tenon::Array& images) const {
    tenon::save_npy(path(name), images.view());
    return path(name);
  }
};

} // namespace

TEST_CASE("quantize makes the file smaller, and reports what compare does") {
  const Classifier c;
  const std::string image =
      c.saved("image.npy", support::random_array(DType::f32, {1, 1, 28, 28}, 0));
  for (const auto& [format, gain] : {std::pair("int8", 3U), {"int4", 4U}, {"bfloat16", 1U}}) {
    const std::string report =
        succeeds({"quantize", c.model, "-o", c.result, "--weights", format, "-i", image});
    check_holds(report, "3 of 3 weights are quantised");
    CHECK(std::filesystem::file_size(c.result) * gain < std::filesystem::file_size(c.model));
    const std::string comparison = succeeds({"compare", c.model, c.result, "-i", image});
    check_holds(comparison, "layer 3");
    check_holds(report, comparison);
  }
  check_holds(succeeds({"compare", c.model, c.model}), "scores              0%");
}

TEST_CASE("quantize calibrates on several files, of several batches each, and on case folders") {
  const Classifier c;
  const std::string three =
      c.saved("three.npy", support::random_array(DType::f32, {3, 1, 28, 28}, 0));
  const Result result =
      run_tenon({"quantize", c.model, "--calibrate", three, three, "-o", c.result});
  CHECK(result.status == 0);
  check_holds(result.err, "calibrating (6)");
  const std::string folder = case_path("emit/many_operators");
  succeeds({"quantize", folder + "/model.onnx", "-o", c.result, "--calibrate", folder});
  check_holds(succeeds({"inspect", c.result}), "QuantizeLinear");
}

TEST_CASE("quantize refuses bad calibration data by name, and writes nothing") {
  const Classifier c;
  const auto refuses = [&](const std::string& data, const std::string& cause) {
    check_fails({"quantize", c.model, "-o", c.result, "--calibrate", data}, 1, cause);
    CHECK(!std::filesystem::exists(c.result));
  };
  const tenon::Array spoilt(DType::f32, {1, 1, 28, 28});
  spoilt.set(7, std::nan(""));
  refuses(c.saved("nan.npy", spoilt), "nan.npy: input 'image' has NaN");
  refuses(c.saved("flat.npy", tenon::Array(DType::f32, {2, 784})), "flat.npy: input 'image' is");
  refuses(support::source_path("tests/io/data/plain.npz"), "plain.npz: there is no input");
  refuses(c.path(), "there is no test_data_set_0");
  check_fails({"quantize", c.model, "-o", c.result}, 2, "needs --weights");
  check_fails({"quantize", c.model, "-o", c.result, "--weights", "int4", "--calibrate", "x"}, 2,
              "int8");
}

TEST_CASE("the quantised cases are right after each pipeline") {
  for (const auto& entry : std::filesystem::directory_iterator(case_path("quantized"))) {
    for (const char* const passes : {"default", "integer-layers,default"}) {
      INFO(entry.path().string(), " after ", passes);
      const support::ScratchFolder copy;
      std::filesystem::copy(entry.path(), copy.path(), std::filesystem::copy_options::recursive);
      succeeds(
          {"optimize", copy.path("model.onnx"), "-o", copy.path("model.onnx"), "--passes", passes});
      succeeds({"check", copy.path()});
    }
  }
}
