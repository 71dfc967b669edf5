// Named inputs, and inputs that have a default.
#include <filesystem>

#include <tenon/io/onnx/proto/parse.hpp>

#include "command/model_folder.hpp"
#include "command/tenon.hpp"
#include "io/onnx/models.hpp"
#include "io/samples.hpp"

using namespace command;
using namespace models;

namespace {

/// y = x * (w * two), where w defaults to [1] and is listed first.
proto::Model scaling(const std::string& extent = "1") {
  proto::Model source =
      model(graph({typed("w", {extent}), typed("x", {"1"})},
                  {node("Mul", {"w", "two"}, {"scale"}), node("Mul", {"x", "scale"}, {"y"})}));
  add_weight(source, "w", floats({1}));
  add_weight(source, "two", floats({2}));
  return source;
}

} // namespace

TEST_CASE("a named tensor goes to the input of its name, and may replace a default") {
  const ModelFolder files(scaling());
  const std::string x = files.pb("x.pb", "x", floats({10}));
  const std::string w = files.pb("w.pb", "w", floats({3}));
  const std::string other = files.pb("other.pb", "logits", floats({5}));
  check_holds(succeeds({"run", files.file, "-i", x, "-i", w}), "[60]");
  check_holds(succeeds({"run", files.file, "-i", other, "-i", w}), "[30]");
  check_holds(succeeds({"run", files.file, "-i", "x=" + w}), "[6]");
  check_fails({"run", files.file, "-i", x, "-i", x}, 1, "'x' is given twice");
  check_fails({"run", files.file, "-i", other, "-i", other}, 1, "-i w=FILE");

  files.pb("test_data_set_0/input_0.pb", "x", floats({10}));
  files.pb("test_data_set_0/input_1.pb", "w", floats({3}));
  files.pb("test_data_set_0/output_0.pb", "y", floats({60}));
  files.pb("test_data_set_1/input_0.pb", "", floats({10}));
  files.pb("test_data_set_1/output_0.pb", "", floats({20}));
  check_holds(succeeds({"check", files.path()}), "1 of 1 passed");
}

TEST_CASE("an archive's array replaces a default") {
  const Names shape = {"1", "2", "3"};
  proto::Model source =
      model(graph({typed("a", shape), typed("b", shape)}, {node("Identity", {"a"}, {"y"})}));
  add_weight(source, "a", Array(DType::f32, {1, 2, 3}));
  check_holds(succeeds({"run", ModelFolder(source).file, "-i", samples::path("plain.npz")}),
              "[0, 1, 2, 4, 5, 6]");
}

TEST_CASE("a default can still be replaced after the model is saved") {
  const ModelFolder files(scaling());
  const std::string x = files.pb("x.pb", "x", floats({10}));
  const std::string w = files.pb("w.pb", "w", floats({3}));
  const std::string saved = files.path("saved.onnx");
  for (const Names& call : {Names{"optimize", files.file, "-o", saved},
                            Names{"optimize", saved, "-o", saved, "--passes", "inline-scalars"},
                            Names{"sparsify", files.file, "-o", saved},
                            Names{"grad", files.file, "-o", saved, "--wrt", "x"}}) {
    succeeds(call);
    CHECK(proto::read_model(saved).graph.inputs.at(0).name == "w");
    check_holds(succeeds({"run", saved, "-i", x}), "[20]");
    check_holds(succeeds({"run", saved, "-i", x, "-i", w}), "[60]");
  }
  succeeds({"optimize", files.file, "-o", saved, "--freeze-defaults"});
  CHECK(proto::read_model(saved).graph.inputs.size() == 1);

  const ModelFolder open(scaling("n"));
  succeeds({"optimize", open.file, "-o", saved});
  check_holds(succeeds({"run", saved, "-i", x}), "[20]");
  check_holds(succeeds({"run", saved, "-i", x, "-i", files.pb("w.pb", "w", floats({3, 4}))}),
              "[60, 80]");
}

TEST_CASE("a default that is a shape stays an input") {
  proto::Model source = model(graph({typed("x", {"2"}), typed("s", {"2"}, DType::i64)},
                                    {node("Reshape", {"x", "s"}, {"y"})}));
  add_weight(source, "s", list({1, 2}));
  const ModelFolder files(source);
  const std::string x = files.pb("x.pb", "", floats({1, 2}));
  succeeds({"optimize", files.file, "-o", files.file});
  check_holds(succeeds({"run", files.file, "-i", x}), "float32[1,2]");
  check_holds(succeeds({"run", files.file, "-i", x, "-i", files.pb("s.pb", "", list({2, 1}))}),
              "float32[2,1]");
  succeeds({"emit", files.file, "-o", files.path("emitted")});
}

TEST_CASE("emit removes the weight file of the header that it replaces, if it needs none") {
  proto::Model large = model(graph({typed("x", {"1"})}, {node("Add", {"x", "w"}, {"y"})}));
  const Array weight(DType::f32, {100'000});
  weight.set(0, 1);
  add_weight(large, "w", weight);
  const ModelFolder files(scaling());
  const std::string stored = files.write("model.safetensors", "the user's own");
  succeeds({"emit", files.file, "-o", files.path()});
  CHECK(support::read_file(stored) == "the user's own");
  succeeds({"emit", ModelFolder(large).file, "-o", files.path()});
  CHECK(std::filesystem::file_size(stored) > 400'000);
  succeeds({"emit", files.file, "-o", files.path()});
  CHECK(!std::filesystem::exists(stored));
}

TEST_CASE("a streamed model keeps an input that has a default") {
  proto::Model source = scaling();
  source.graph.inputs[1] = typed("x", {"time"});
  const ModelFolder files(source);
  succeeds({"stream", files.file, "-o", files.file, "--axis", "x:0", "--block", "2"});
  const std::string x = files.pb("x.pb", "x", floats({10, 1, 4}));
  const std::string w = files.pb("w.pb", "w", floats({3}));
  check_holds(succeeds({"run", files.file, "-i", x}), "[20, 2, 8]");
  check_holds(succeeds({"run", files.file, "-i", x, "-i", w}), "[60, 6, 24]");
}
