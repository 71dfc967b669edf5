// What one run of a session or a trainer carries with it.
#pragma once

#include <chrono>

#include <tenon/core/workers.hpp>
#include <tenon/exec/session/profile.hpp>
#include <tenon/ir/op.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Memory that one run at a time uses. It grows to the largest plan it has met.
struct Workspace {
  Buffer arena;
  Buffer scratch;
  Buffer cache_scratch; ///< see `CacheOperands`
  std::vector<void*> operands;
  std::vector<void*> boundary; ///< the elements of a plan's inputs, then of its outputs
};

struct RunContext {
  using Clock = std::chrono::steady_clock;

  Workspace& workspace;
  TaskRunner* runner = nullptr;
  RunLimits limits = {};
  Profile* profile = nullptr;
  Clock::time_point start = profile == nullptr ? Clock::time_point() : Clock::now();
  Cancellation cancellation = limits.cancellation();

  /// Runs `work`, and when profiling, records it as `describe()` says.
  template <class Describe, class Work>
  void timed(const Describe& describe, const Work& work) const {
    if (profile == nullptr) return work();
    const Clock::time_point before = Clock::now();
    work();
    const Clock::time_point after = Clock::now();
    record(describe(), before, after);
  }

  void record(ProfileEvent event, Clock::time_point before, Clock::time_point after) const {
    event.start_seconds = std::chrono::duration<double>(before - start).count();
    event.seconds = std::chrono::duration<double>(after - before).count();
    profile->push_back(std::move(event));
  }
};

} // namespace tenon::inline TENON_ABI::detail
