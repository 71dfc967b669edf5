// ONNX's own tests of its operators. They are not part of the repository: see docs/onnx.md.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>

#include <doctest/doctest.h>

#include <support/paths.hpp>

#include "folders.hpp"

using namespace tenon;
namespace fs = std::filesystem;

namespace {

std::set<std::string> read_names(const fs::path& path) {
  std::ifstream file(path);
  REQUIRE_MESSAGE(file.is_open(), path.string());
  return {std::istream_iterator<std::string>(file), {}};
}

struct Outcome {
  std::string fault; ///< empty if the test passed
  bool is_refused = false;
};

Outcome run(const fs::path& folder, Backend backend) {
  try {
    return {find_mismatch(folder, backend)};
  } catch (const Error& error) {
    const std::string message = error.what();
    return {message, message.find("not support") != std::string::npos};
  }
}

void unpack_archives(const fs::path& folder, const std::string& target) {
  for (const auto& file : fs::directory_iterator(folder)) {
    if (file.path().extension() != ".xz") continue;
    REQUIRE(setenv("TENON_ARCHIVE", file.path().c_str(), 1) == 0);
    REQUIRE(setenv("TENON_UNPACKED", target.c_str(), 1) == 0);
    // NOLINTNEXTLINE(cert-env33-c): the command is fixed, and the paths reach it quoted
    REQUIRE(std::system(R"(tar -xf "$TENON_ARCHIVE" -C "$TENON_UNPACKED")") == 0);
  }
}

/// Their numbers come from NumPy's generator, so only the types and shapes can agree.
bool is_random(const std::string& test) {
  return test.starts_with("test_bernoulli") || test.starts_with("test_training_dropout");
}

/// Runs the folder that `variable` names, or else the one of that name beside the checkout.
void check_suite(const std::string& suite, const char* variable) {
  const char* const chosen = std::getenv(variable);
  const fs::path folder = chosen != nullptr ? chosen : support::source_path("../shared/" + suite);
  if (chosen == nullptr && !fs::exists(folder)) {
    MESSAGE("skipped: there is no ", folder.string(), ", and ", std::string(variable),
            " is not set");
    return;
  }
  std::set<std::string> required = read_names(folder / "numeric.txt");
  REQUIRE(!required.empty());
  const auto known_failures = read_names(support::source_path("tests/io/onnx/known_failures.txt"));
  const support::ScratchFolder unpacked;
  unpack_archives(folder, unpacked.path());

  int passed = 0;
  int refused = 0;
  for (const auto& test : fs::directory_iterator(unpacked.path("node"))) {
    const std::string name = test.path().filename();
    const bool is_required = required.erase(name) != 0 || name.find("INT4") != std::string::npos ||
                             name.ends_with("int4");
    std::string faults;
    for (const Backend backend : backends) {
      Outcome outcome = run(test, backend);
      if (!is_required && is_random(name) && outcome.fault.find(": element ") != std::string::npos)
        outcome = {};
      if (backend == Backend::kernels) ++(outcome.fault.empty() ? passed : refused);
      if (!outcome.fault.empty() && (is_required || !outcome.is_refused))
        faults += (backend == Backend::kernels ? " kernels: "
                   : backend == Backend::jit   ? " jit: "
                                               : " reference: ") +
                  outcome.fault;
    }
    if (known_failures.contains(name))
      CHECK_MESSAGE(!faults.empty(), name, " passes: remove it from known_failures.txt");
    else CHECK_MESSAGE(faults.empty(), name, faults);
  }
  CHECK_MESSAGE(required.empty(), "the archive lacks ", required.size(), " of the listed tests");
  MESSAGE(passed, " passed, and ", refused, " were refused or are known to fail");
  // CI looks for this, since a test that was skipped also passes.
  std::ofstream(support::build_path(suite + "-ran.txt")) << fs::canonical(folder).string() << '\n';
}

} // namespace

TEST_CASE("conformance") { check_suite("conformance", "TENON_CONFORMANCE"); }

TEST_CASE("conformance with what ONNX 1.24 added") {
  check_suite("conformance-1.24", "TENON_CONFORMANCE_1_24");
}
