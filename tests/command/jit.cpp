// The command's options for the JIT.
#include <future>

#include "tenon.hpp"

using namespace command;

namespace {

std::vector<std::string> bench_pagerank(const std::vector<std::string>& options) {
  const std::string folder = case_path("dynamic/pagerank_loop/");
  std::vector<std::string> arguments = {"bench", folder + "model.onnx", "--seconds", "0"};
  for (const char* number : {"0", "1", "2", "3"})
    arguments.insert(arguments.end(), {"-i", folder + "test_data_set_0/input_" + number + ".pb"});
  arguments.insert(arguments.end(), options.begin(), options.end());
  return arguments;
}

} // namespace

#ifdef TENON_WITH_JIT

TEST_CASE("the profile shows generated code and its cost, and a second process compiles nothing") {
  const support::ScratchFolder folder;
  const auto arguments = bench_pagerank({"--profile", "--jit-cache", folder.path("code")});
  const std::string first = succeeds(arguments);
  check_holds(first, "gather + scatter_elements");
  check_holds(first, "found on disk 0; fall-backs 0");
  check_holds(succeeds(arguments), "routines compiled 0,");
}

TEST_CASE("processes that start together can fill one cache") {
  const support::ScratchFolder folder;
  const auto arguments = bench_pagerank({"--profile", "--jit-cache", folder.path("code")});
  std::future<Result> runs[4];
  for (auto& run : runs) run = std::async(std::launch::async, run_tenon, arguments);
  for (auto& run : runs) {
    const Result result = run.get();
    CHECK_MESSAGE(result.status == 0, result.err);
    check_holds(result.out, "fall-backs 0");
  }
  check_holds(succeeds(arguments), "routines compiled 0,");
}

TEST_CASE("generated code can be shown") {
  check_holds(run_tenon(bench_pagerank({"--show-code", "ir"})).err, "define i64 @routine(");
  check_holds(run_tenon(bench_pagerank({"--backend", "jit", "--show-code", "assembly"})).err,
              "routine:");
}

#else

TEST_CASE("a build without LLVM says so") {
  check_fails(bench_pagerank({"--backend", "jit"}), 1, "the JIT is not built in");
}

#endif
