// A JIT that sessions can share, with its caches.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <tenon/core/compiler/levels.hpp>
#include <tenon/exec/session/plan_compiler.hpp>

#if defined(TENON_SEPARATE_COMPILATION) && defined(TENON_LACKS_COMPILED_JIT)
#error                                                                                             \
    "This tenon::compiled has no JIT: build and install it where LLVM is found, or link tenon::onnx"
#endif

namespace tenon::inline TENON_ABI {

/// For a `Jit`: `Jit({.cache_folder = "code"})`. The callbacks are called one at a time, and must
/// not use the JIT or its sessions.
struct JitOptions {
  /// How many routines stay in memory for later plans; the least recently used goes first.
  int max_cached_routines = 256;
  /// Keeps machine code here too, unless empty. A folder that others can write is ignored.
  std::string cache_folder = {};
  /// Adding to that folder removes the least recently used code beyond this size.
  Index max_folder_bytes = Index{64} << 20;
  /// With `Backend::jit`, a plan of small steps is compiled again after this many runs, with its
  /// sizes as constants.
  Index runs_before_specializing = 1000;

  /// Is given each routine that is compiled.
  std::function<void(std::string_view llvm_ir, std::string_view assembly)> on_listing = {};
  /// Is told of what was worked around: a failure of LLVM's, or a cache that cannot be written.
  std::function<void(std::string_view message)> on_warning = {};
};

/// What a `Jit` and its copies have done so far: `jit.statistics().compiled`.
struct JitStatistics {
  Index compiled = 0; ///< routines
  Index found_in_memory = 0;
  Index found_on_disk = 0;
  Index fallbacks = 0; ///< failures that left the work to other code
  double seconds = 0;  ///< spent on all of these
};

namespace detail {

class CountingCompiler : public PlanCompiler {
public:
  virtual JitStatistics statistics() const = 0;
};

/// A JIT reads the specs of the kernels, so it is compiled for their level.
template <int Level>
std::shared_ptr<CountingCompiler> make_jit_at(AtLevel<Level> level, const JitOptions& options);

} // namespace detail

/// Generates machine code for the sessions that are given it, and keeps that code. Copies are the
/// same JIT, and several threads may use it at once.
///
///     const Jit jit;
///     const Session session(graph, {.jit = jit});
class Jit {
public:
  TENON_DECL explicit Jit(const JitOptions& options = {});

  TENON_DECL JitStatistics statistics() const;
  TENON_DECL operator std::shared_ptr<detail::PlanCompiler>() const;

private:
  std::shared_ptr<detail::CountingCompiler> compiler_;
};

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/jit/compiler.ipp>
#include <tenon/jit/jit.ipp>
#endif
