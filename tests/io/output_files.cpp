// Replacing files: what is kept of the old one, and what a failure or a signal leaves.
#include <csignal>
#include <filesystem>
#include <set>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/weights.hpp>
#include <tenon/io/output_file.hpp>

#include "io/samples.hpp"

using namespace tenon;
using namespace tenon::detail;
using support::read_file;
using support::ScratchFolder;
namespace fs = std::filesystem;

namespace {

using Listing = std::set<std::string>;

Listing listing(const ScratchFolder& folder) {
  Listing names;
  for (const auto& entry : fs::directory_iterator(folder.path()))
    names.insert(entry.path().filename());
  return names;
}

void write_numbers(const ScratchFolder& folder, Index count) {
  write_outputs(folder.path(), "txt", count,
                [](OutputFile& file, Index i) { file.write(join(i)); });
}

/// Saves a model whose one weight, which starts with `first`, goes in a data file.
void save_large(const std::string& path, int first) {
  const Array weight(DType::i32, {2000});
  weight.set(0, first);
  proto::Model model;
  model.producer_name = "tenon";
  model.graph.initializers = {proto::to_tensor("w", weight)};
  write_model(path, model, 4000);
}

int first_weight(const std::string& path) { return onnx::load_weights(path).at("w").get<int>(0); }

} // namespace

TEST_CASE("a read-only file is not replaced, and another keeps its permissions") {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  fs::permissions(path, fs::perms(0444));
  CHECK_REFUSED(write_file(path, "new"), "file: cannot write the file: it is read-only");
  CHECK(read_file(path) == "old");
  fs::permissions(path, fs::perms(0660));
  write_file(path, "new");
  CHECK(read_file(path) == "new");
  CHECK(fs::status(path).permissions() == fs::perms(0660));
}

TEST_CASE("a link to a file that is yet to be written stays a link") {
  const ScratchFolder folder;
  fs::create_symlink("target", folder.path("link"));
  write_file(folder.path("link"), "new");
  CHECK(read_file(folder.path("target")) == "new");
  fs::create_symlink("loop", folder.path("loop"));
  CHECK_REFUSED(write_file(folder.path("loop"), ""), "symbolic links");
}

TEST_CASE("a process that is stopped while it writes leaves the old file and nothing else") {
  for (const int signal : {SIGINT, SIGTERM}) {
    const ScratchFolder folder;
    const std::string path = folder.write("file", "old");
    const pid_t child = fork();
    if (child == 0) {
      (void)std::signal(signal, SIG_DFL);
      {
        OutputFile file(path);
        file.write("new");
        file.flush();
        (void)raise(signal);
      }
      _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status));
    CHECK(read_file(path) == "old");
    CHECK(listing(folder) == Listing{"file"});
  }
}

TEST_CASE("numbered outputs replace all of the earlier ones, or none") {
  const ScratchFolder folder;
  for (const char* name : {"output_0.txt", "output_2.txt", "output_2024.txt", "output_9.pb"})
    folder.write(name, "old");
  fs::create_directory(folder.path("output_1.txt"));
  const Listing before = listing(folder);
  CHECK_REFUSED(write_numbers(folder, 2), "output_1.txt: cannot write the file");
  CHECK(listing(folder) == before);
  CHECK(read_file(folder.path("output_0.txt")) == "old");

  fs::remove(folder.path("output_1.txt"));
  write_numbers(folder, 2);
  CHECK(listing(folder) ==
        Listing{"output_0.txt", "output_1.txt", "output_2024.txt", "output_9.pb"});
  CHECK(read_file(folder.path("output_0.txt")) == "0");
}

TEST_CASE("files that belong together are put back if the last cannot be placed") {
  const ScratchFolder folder;
  const std::string first = folder.write("first", "old");
  fs::create_directory(folder.path("gone"));
  {
    OutputFiles files;
    files.remove(folder.write("stale", "old"));
    for (const char* name : {"first", "second", "gone/third"})
      files.add(folder.path(name)).write("new");
    fs::remove_all(folder.path("gone"));
    CHECK_REFUSED(files.commit(), "third: cannot write the file");
  }
  CHECK(read_file(first) == "old");
  CHECK(listing(folder) == Listing{"first", "stale"});
}

TEST_CASE("there may be more outputs than open files") {
  const ScratchFolder folder;
  rlimit usual = {};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit few = {160, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &few) == 0);
  CHECK_NOTHROW(write_numbers(folder, 170));
  REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK(listing(folder).size() == 170);
  CHECK(read_file(folder.path("output_150.txt")) == "150");
}

TEST_CASE("saving removes the model's earlier data file, unless another model has it too") {
  const ScratchFolder folder;
  const std::string path = folder.path("model.onnx");
  folder.write("weights-12345678901234567.data", "another's");
  for (const int first : {1, 1, 2}) {
    save_large(path, first);
    CHECK(first_weight(path) == first);
    CHECK(listing(folder).size() == 3);
  }
  fs::copy_file(path, folder.path("backup"));
  save_large(path, 3);
  CHECK(first_weight(folder.path("backup")) == 2);
  proto::write_model(path, {});
  proto::write_model(folder.path("backup"), {});
  CHECK(listing(folder) == Listing{"model.onnx", "backup", "weights-12345678901234567.data"});
}

TEST_CASE("a model saved through a link has its data where it really lies") {
  const ScratchFolder folder;
  const std::string real = folder.write("store/model.onnx", "old");
  fs::create_symlink(real, folder.path("link.onnx"));
  save_large(folder.path("link.onnx"), 5);
  CHECK(first_weight(real) == 5);
  CHECK(first_weight(folder.path("link.onnx")) == 5);
}
