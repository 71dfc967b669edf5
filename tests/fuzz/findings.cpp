// Files that the fuzzers found or start from, as findings/TARGET/accepted-NAME or refused-NAME.
#include <filesystem>

#include <doctest/doctest.h>

#include <support/paths.hpp>

#include "targets.hpp"

TEST_CASE("every finding is run or refused, as its name says") {
  namespace fs = std::filesystem;
  int count = 0;
  for (const auto& file :
       fs::recursive_directory_iterator(support::source_path("tests/fuzz/findings"))) {
    if (!file.is_regular_file()) continue;
    const fs::path& path = file.path();
    INFO(path.string());
    CHECK(fuzz::feed(path.parent_path().filename().string(), support::read_file(path)) ==
          path.filename().string().starts_with("accepted-"));
    ++count;
  }
  CHECK(count > 0);
}
