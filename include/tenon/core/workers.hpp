// What a kernel sees of threads: a way to run tasks, each with scratch memory of its own.
#pragma once

#include <cstddef>

#include <tenon/core/cancellation.hpp>
#include <tenon/core/compiler/keep_stores.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Something that runs tasks on several threads. Kernels know only this, so a program that never
/// asks for threads neither parses nor links them.
struct TaskRunner {
  using Task = void (*)(const void* closure, Index task, int worker);

  int threads = 1;
  /// Calls `task` for 0 .. count-1, with `worker` below `threads`, and returns when all are done.
  void (*run)(TaskRunner& self, Index count, Task task, const void* closure) = nullptr;
};

struct Workers {
  TaskRunner* runner = nullptr;
  std::byte* scratch = nullptr; ///< `threads()` blocks, each aligned to a cache line
  Index scratch_stride = 0;
  const Cancellation* cancellation = nullptr; ///< null if the run cannot be cancelled

  int threads() const { return runner == nullptr ? 1 : runner->threads; }

  /// The same with only the calling thread.
  Workers alone() const { return {nullptr, scratch, scratch_stride, cancellation}; }

  /// A kernel whose time grows faster than its operands asks this between blocks, and then returns.
  bool is_cancelled() const { return cancellation != nullptr && cancellation->is_requested(); }

  /// Calls `body(task, scratch)` for each task in 0 .. count-1. `body` must not throw.
  template <class Body> TENON_INLINE void run(Index count, const Body& body) const {
    if (runner == nullptr || count <= 1) {
      for (Index task = 0; task < count && (task == 0 || !is_cancelled()); ++task)
        body(task, scratch);
      return;
    }
    const auto bound = [&](Index task, int worker) {
      if (!is_cancelled()) body(task, scratch + worker * scratch_stride);
    };
    const auto call = [](const void* closure, Index task, int worker) {
      (*static_cast<decltype(&bound)>(closure))(task, worker);
    };
    runner->run(*runner, count, call, &bound);
  }
};

} // namespace tenon::inline TENON_ABI::detail
