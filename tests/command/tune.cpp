#include <csignal>
#include <filesystem>

#include <support/arrays.hpp>

#include <tenon/exec/session/tuning.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

#include "tenon.hpp"

using namespace tenon;
using namespace command;

namespace {

Graph convolution() {
  Graph g;
  const Var w = g.param("w", support::random_array(DType::f32, {16, 16, 3, 3}, 1));
  g.output("y", relu(conv(g.input("x", DType::f32, {1, 16, 8, 8}), w)));
  g.metadata.push_back({"author", "someone"});
  return g;
}

std::string saved_with_tuning(const support::ScratchFolder& folder, std::string_view choice) {
  Graph g = convolution();
  g.metadata.push_back({detail::tuning_key(1),
                        Text(choice, ": conv float32 [1,16,8,8] [16,16,3,3] -> [1,16,6,6]\n")});
  onnx::save(folder.path("tuned.onnx"), g);
  return folder.path("tuned.onnx");
}

} // namespace

TEST_CASE("tune adds one entry of metadata to the file's own bytes, or replaces it") {
  const support::ScratchFolder folder;
  onnx::save(folder.path("model.onnx"), convolution());
  const std::string original = support::read_file(folder.path("model.onnx"));
  const std::string out = folder.path("out.onnx");
  for (const std::string& in : {folder.path("model.onnx"), out}) {
    check_holds(succeeds({"tune", in, "-o", out, "--seconds", "0.2"}), "wrote");
    CHECK(support::read_file(out).starts_with(original));
    const Graph tuned = onnx::load(out);
    REQUIRE(tuned.metadata.size() == 2);
    CHECK(tuned.metadata[1].key.view() == detail::tuning_key(1));
    const Array x = support::random_array(DType::f32, {1, 16, 8, 8}, 2);
    support::check_close(Session(tuned).run({x})[0].view(), evaluate(convolution(), {x})[0].view());
  }
}

TEST_CASE("a tuning survives optimize, and emit builds it in") {
  const support::ScratchFolder folder;
  const std::string choice = "algorithm=winograd_2 tile_vectors=1 strip=3";
  succeeds({"optimize", saved_with_tuning(folder, choice), "-o", folder.path("optimized.onnx")});
  check_holds(succeeds({"inspect", folder.path("optimized.onnx"), "--plan"}), choice);
  succeeds({"emit", folder.path("optimized.onnx"), "-o", folder.path("emitted")});
  check_holds(support::read_file(folder.path("emitted/model.hpp")), choice);
}

TEST_CASE("a damaged tuning is refused by name, and tuning again mends it") {
  const support::ScratchFolder folder;
  const std::string model = saved_with_tuning(folder, "strip=-4");
  check_fails({"bench", model, "--seconds", "0"}, 1, "'strip=-4' is no choice of kernel");
  check_fails({"emit", model, "-o", folder.path("emitted")}, 1, "tuned.onnx");
  succeeds({"tune", model, "-o", model, "--seconds", "0"});
  succeeds({"bench", model, "--seconds", "0"});
}

TEST_CASE("an interrupted tuning leaves the old file whole, and no other") {
  const support::ScratchFolder folder;
  Graph g; // so slow that the search is still going on when the signal comes
  const Var w = g.param("w", support::random_array(DType::f32, {512, 512}, 1));
  g.output("y", matmul(g.input("x", DType::f32, {4096, 512}), w));
  const std::string model = folder.path("model.onnx");
  onnx::save(model, g);
  const std::string before = support::read_file(model);
  const Result result =
      run_program("timeout", {"--signal=KILL", "0.5", support::build_path("bin/tenon"), "tune",
                              model, "-o", model, "--seconds", "3600"});
  CHECK(result.status == 128 + SIGKILL);
  CHECK(support::read_file(model) == before);
  const std::string remaining = run_program("ls", {"-A", folder.path("")}).out;
  CHECK(remaining == "model.onnx\n");
}

TEST_CASE("tuning passes over a choice for which there is no memory") {
  const support::ScratchFolder folder;
  constexpr Index size = 1024;
  const Array diagonal(DType::f32, {size, size});
  constexpr Index side = 32; // of the squares along it
  for (Index i = 0; i < size * side; ++i)
    diagonal.set(i / side * size + i / size * side + i % side, 2);
  Graph g;
  g.output("y", matmul(g.input("x", DType::f32, {64, size}), g.param("w", diagonal)));
  const std::string model = folder.path("model.onnx");
  onnx::save(model, g);
  succeeds({"sparsify", model, "-o", model, "--block", "4x4", "--force"});
  // The dense weight alone takes 4 MB.
  succeeds(
      {"tune", model, "-o", model, "--seconds", "2", "--backend", "kernels", "--max-memory", "3"});
}

TEST_CASE("a tuned link to a model in another folder gets weights of its own") {
  const support::ScratchFolder folder;
  const std::string split = support::source_path("tests/train/data/retrained.onnx");
  std::filesystem::create_symlink(split, folder.path("link.onnx"));
  succeeds({"tune", folder.path("link.onnx"), "-o", folder.path("out.onnx"), "--seconds", "0"});
  support::check_close(onnx::load(folder.path("out.onnx")).weight("fc.weight").view(),
                       onnx::load(split).weight("fc.weight").view(), 0);
}
