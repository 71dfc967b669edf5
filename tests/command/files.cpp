// The command on awkward files, and when memory or the disk runs out.
#include "command/model_folder.hpp"
#include "command/tenon.hpp"
#include "io/onnx/models.hpp"
#include "io/samples.hpp"

using namespace command;
using namespace models;

namespace {

proto::Model negation(const Names& shape) {
  return model(graph({typed("x", shape)}, {node("Neg", {"x"}, {"y"})}));
}

} // namespace

TEST_CASE("an initializer that is listed as an input may be given another value") {
  proto::Model source =
      model(graph({typed("w", {"1"}), typed("x", {"1"})}, {node("Sub", {"x", "w"}, {"y"})}));
  add_weight(source, "w", floats({1}));
  const ModelFolder folder(source);
  const std::string x = folder.saved("x.npy", floats({10}));
  check_holds(succeeds({"run", folder.file, "-i", x}), "[9]");
  check_holds(
      succeeds({"run", folder.file, "-i", x, "-i", "w=" + folder.saved("w.npy", floats({4}))}),
      "[6]");
}

TEST_CASE("a list of open length takes it from the input") {
  const ModelFolder folder(model(graph({typed("x", {"2"}), typed("s", {"k"}, DType::i64)},
                                       {node("Reshape", {"x", "s"}, {"y"})})));
  check_holds(succeeds({"run", folder.file, "-i", folder.saved("x.npy", floats({1, 2})), "-i",
                        folder.saved("s.npy", list({1, 2, 1}))}),
              "float32[1,2,1] = [1, 2]");
  check_fails({"inspect", folder.file}, 1, "list has no fixed length");
}

TEST_CASE("an archive is unpacked only as far as needed, and within the memory limit") {
  const ModelFolder folder(negation({"n"}));
  const std::string archive = samples::path("mixed.npz");
  check_holds(succeeds({"run", folder.file, "-i", "x=" + archive, "--max-memory", "1"}),
              "[-1, -2]");
  // The size is that of the whole member, so it was refused before it was unpacked.
  check_fails({"run", folder.file, "-i", archive, "--max-memory", "1"}, 1,
              "zeros.npy: out of memory: 2000128 bytes");
  check_fails({"run", folder.file, "-i", "/dev/zero", "--max-memory", "1"}, 1, "memory limit");
  check_fails({"run", folder.file, "-i", folder.write("x.csv", "1,2\n")}, 1,
              "not a .npy, .npz or TensorProto file but a text file");
}

TEST_CASE("a loop that collects small items stops at the memory limit") {
  const proto::Graph body =
      graph({typed("i", {}, DType::i64), typed("on", {}, DType::boolean)}, {}, {"on", "i"});
  const ModelFolder folder(
      model(graph({}, {node("Loop", {"", ""}, {"y"}, {subgraph("body", body)})})));
  // At the bound on trips, the items would take 8 MB.
  for (const char* backend : {"reference", "kernels", "auto"})
    check_fails({"run", folder.file, "--backend", backend, "--max-memory", "1", "--max-iterations",
                 "1000000"},
                1, "out of memory");
}

TEST_CASE("a save that runs out of room, or is killed, leaves the old file whole") {
  proto::Model source = model(graph({typed("x", {"1"})}, {node("Add", {"x", "w"}, {"y"})}));
  const Array weight(DType::f32, {10'000});
  weight.set(0, 1);
  add_weight(source, "w", weight);
  const ModelFolder folder(source);
  const std::string old = folder.write("old.onnx", "old");
  // Past this limit on a file's size a write fails if the signal is ignored, and otherwise kills.
  const auto save_after = [&](const std::string& setting) {
    return run_program("sh",
                       {"-c", setting + "ulimit -c 0; ulimit -f 8; \"$@\"", "sh",
                        support::build_path("bin/tenon"), "optimize", folder.file, "-o", old});
  };
  check_holds(save_after("trap '' XFSZ; ").err, "old.onnx: cannot write the file");
  CHECK(support::read_file(old) == "old");
  CHECK(save_after("").status > 128);
  CHECK(support::read_file(old) == "old");
}
