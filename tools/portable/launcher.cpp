// The portable `tenon`: it holds a whole build for each instruction set, and becomes the best one
// that this processor runs. Linking the builds together instead would let them share one copy of
// the standard library's templates, which might be the copy for the wrong processor.
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <sys/mman.h>
#include <unistd.h>

// builds.inc has a line `BUILD(symbol, "level", "path")` for each, the best first.
#define BUILD(symbol, level, path)                                                                 \
  asm(".pushsection .rodata\n" #symbol "_begin:\n.incbin \"" path "\"\n" #symbol                   \
      "_end:\n.popsection");                                                                       \
  extern "C" const char symbol##_begin[], symbol##_end[];
#include "builds.inc"
#undef BUILD

namespace {

struct Build {
  std::string_view level;
  bool is_supported;
  std::string_view program;
};

/// Returns only if it fails.
void become(std::string_view program, char** arguments) {
  const int file = memfd_create("tenon", MFD_CLOEXEC);
  while (file >= 0 && !program.empty()) {
    const ssize_t written = write(file, program.data(), program.size());
    if (written < 0) return;
    program.remove_prefix(static_cast<std::size_t>(written));
  }
  if (file >= 0) fexecve(file, arguments, environ);
}

} // namespace

int main(int /*argc*/, char** argv) {
#define BUILD(symbol, level, path)                                                                 \
  {level, __builtin_cpu_supports(level) != 0, {symbol##_begin, symbol##_end}},
  const Build builds[] = {
#include "builds.inc"
  };
  const char* const wanted = std::getenv("TENON_ARCH"); // NOLINT(concurrency-mt-unsafe)
  for (const Build& build : builds) {
    if (!build.is_supported || (wanted != nullptr && build.level != wanted)) continue;
    become(build.program, argv);
    std::perror("tenon: cannot start the build for this processor");
    return 1;
  }
  (void)std::fprintf(stderr, "tenon: no build %s%sruns on this processor\n",
                     wanted == nullptr ? "" : wanted,
                     wanted == nullptr ? "" : " (from TENON_ARCH) ");
  return 1;
}
