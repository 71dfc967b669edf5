#include <filesystem>

#include "command/tenon.hpp"

using namespace command;

namespace {

/// A copy of a case, whose model each command replaces.
class WorkingCopy {
public:
  explicit WorkingCopy(const std::filesystem::path& source) {
    std::filesystem::copy(source, folder.path(), std::filesystem::copy_options::recursive);
  }

  /// Runs the command in place, and checks that the model is still right.
  std::string apply(const std::string& name, std::vector<std::string> options = {}) const {
    options.insert(options.begin(), {name, model, "-o", model});
    std::string printed = succeeds(options);
    succeeds({"check", folder.path()});
    return printed;
  }

  const support::ScratchFolder folder;
  const std::string model = folder.path("model.onnx");
};

} // namespace

TEST_CASE("the sparse cases are right in blocks of every shape") {
  for (const auto& entry : std::filesystem::directory_iterator(case_path("sparse"))) {
    for (const char* const block : {"1x1", "4x1", "2x2"}) {
      INFO(entry.path().string(), " in ", block);
      const WorkingCopy copy(entry.path());
      check_holds(copy.apply("sparsify", {"--force", "--block", block}),
                  "1 of 1 layers are sparse");
      check_holds(succeeds({"inspect", copy.model}), std::string("blocks of ") + block);
      check_holds(succeeds({"inspect", copy.model, "--plan"}), "  sparse(");
    }
  }
}

TEST_CASE("every other case is right when forced sparse") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(case_path(""))) {
    if (entry.path().filename() != "model.onnx") continue;
    INFO(entry.path().string());
    WorkingCopy(entry.path().parent_path()).apply("sparsify", {"--force"});
  }
}

TEST_CASE("a saved sparse model is tuned, optimised, differentiated and sparsified again") {
  const WorkingCopy copy(case_path("sparse/conv_unpadded"));
  copy.apply("optimize");
  copy.apply("sparsify", {"--force", "--block", "2x2"});
  const std::string once = support::read_file(copy.model);
  check_holds(copy.apply("sparsify"), "sparse already");
  CHECK(support::read_file(copy.model) == once);

  check_holds(copy.apply("sparsify", {"--tune"}), "timed gain");
  const std::string tuned = support::read_file(copy.model);
  copy.apply("sparsify");
  CHECK(support::read_file(copy.model) == tuned);

  copy.apply("sparsify", {"--tune", "--force"});
  copy.apply("optimize");
  const std::string gradient = copy.folder.path("gradient.onnx");
  succeeds({"grad", copy.model, "-o", gradient, "--wrt", "@inputs,@params"});
  const std::string input = copy.folder.path("test_data_set_0/input_0.pb");
  const std::string results = succeeds({"run", gradient, "-i", input});
  succeeds({"sparsify", gradient, "-o", gradient, "--force"});
  CHECK(succeeds({"run", gradient, "-i", input}) == results);
}

TEST_CASE("inspect says when sparsifying would pay, and emit keeps the format") {
  const support::ScratchFolder folder;
  const std::string dense = support::source_path("examples/fashion_mnist/model.onnx");
  const std::string pruned = folder.path("pruned.onnx");
  check_holds(succeeds({"sparsify", dense, "-o", pruned}), "too few zeros");
  check_holds(succeeds({"sparsify", dense, "-o", pruned, "--prune", "0.95", "--force"}), "95.0%");
  succeeds({"emit", pruned, "-o", folder.path("out")});
  check_holds(support::read_file(folder.path("out/model.hpp")), "sparse_param<float, {.block = {");
  check_holds(succeeds({"inspect", case_path("sparse/blocks_found_out_of_order/model.onnx")}),
              " pay");
}

TEST_CASE("sparsify refuses wrong options") {
  const support::ScratchFolder folder;
  const std::string model = case_path("sparse/conv_stride3/model.onnx");
  const std::string output = folder.path("out.onnx");
  for (const char* const block : {"4", "0x1", "4x", "4x1x1", "-4x1", "4x99999999999999999999"})
    check_fails({"sparsify", model, "-o", output, std::string("--block=") + block}, 2, "RxC");
  for (const char* const fraction : {"90", "-0.1", "nan"})
    check_fails({"sparsify", model, "-o", output, std::string("--prune=") + fraction}, 2, "0 to 1");
  check_fails({"sparsify", model, "-o", output, "--keep", "nothing"}, 1, "'nothing'");
  CHECK_FALSE(std::filesystem::exists(output));
}
