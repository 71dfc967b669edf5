#include "jit.hpp"

#include <iostream>

namespace tool {

using namespace tenon;

#ifdef TENON_WITH_JIT

namespace {

std::optional<Jit>& the_jit() {
  static std::optional<Jit> jit;
  return jit;
}

JitOptions jit_options(const EngineOptions& engine) {
  JitOptions options{.cache_folder = engine.jit_cache};
  options.on_warning = [](std::string_view message) { std::cerr << "tenon: " << message << '\n'; };
  if (!engine.show_code.empty())
    options.on_listing = [shows_ir = engine.show_code == "ir"](std::string_view llvm_ir,
                                                               std::string_view assembly) {
      std::cerr << (shows_ir ? llvm_ir : assembly) << '\n';
    };
  return options;
}

} // namespace

std::shared_ptr<detail::PlanCompiler> jit_for(const EngineOptions& options) {
  if (options.backend != "auto" && options.backend != "jit") return nullptr;
  std::optional<Jit>& jit = the_jit();
  if (!jit) jit.emplace(jit_options(options));
  return *jit;
}

std::optional<JitStatistics> jit_statistics() {
  const std::optional<Jit>& jit = the_jit();
  if (!jit) return {};
  return jit->statistics();
}

#else

std::shared_ptr<detail::PlanCompiler> jit_for(const EngineOptions& options) {
  if (options.backend == "jit" || !options.show_code.empty())
    detail::fail(
        ErrorKind::unsupported,
        "the JIT is not built in, as this build found no LLVM; use --backend auto or kernels");
  return nullptr;
}

std::optional<JitStatistics> jit_statistics() { return {}; }

#endif

} // namespace tool
