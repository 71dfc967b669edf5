#include <filesystem>

#include <doctest/doctest.h>

#include <tenon/jit/jit.hpp>
#include <tenon/jit/llvm/code_cache.hpp>

#include "support/paths.hpp"

using namespace tenon;
namespace fs = std::filesystem;

TEST_CASE("the cache on disk is private, and what others can write is not used") {
  const support::ScratchFolder scratch;
  const std::string folder = scratch.path("code");
  const detail::jit::DiskCache cache(folder, 1000);
  cache.add("key", "code");
  const fs::path entry = fs::directory_iterator(folder)->path();
  CHECK(fs::status(folder).permissions() == fs::perms(0700));
  CHECK(fs::status(entry).permissions() == fs::perms(0600));

  fs::permissions(entry, fs::perms(0606));
  CHECK(cache.find("key").empty());
  cache.add("key", "code");
  CHECK(cache.find("key") == "code");

  fs::rename(entry, scratch.path("elsewhere"));
  fs::create_symlink(scratch.path("elsewhere"), entry);
  CHECK(cache.find("key").empty());
  cache.add("key", "code");

  for (const int permissions : {0770, 0707, 01777}) {
    fs::permissions(folder, fs::perms(permissions));
    CHECK(cache.find("key").empty());
    CHECK_THROWS_AS(cache.add("other", "code"), Error);
    std::string warning;
    const Jit jit(
        {.cache_folder = folder, .on_warning = [&](std::string_view text) { warning = text; }});
    CHECK(warning.find("others can write") != std::string::npos);
  }
  fs::permissions(folder, fs::perms(0755));
  CHECK(cache.find("key") == "code");
}
