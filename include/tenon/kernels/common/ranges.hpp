// Sharing a run of equal items among threads.
#pragma once

#include <tenon/core/workers.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Handing over to a thread takes about a microsecond, in which one core streams about this many
/// floats from L2. An estimate; see bench/layers.cpp.
inline constexpr Index elements_per_task = 8192;

/// About a millisecond of work, at a nanosecond an element.
inline constexpr Index elements_between_cancellation_checks = Index{1} << 20;

/// Calls `body(begin, end)` on ranges that cover 0 .. count-1. An item is `item_size` elements.
/// A body that takes a third argument gets its worker's scratch memory.
template <class Body>
TENON_INLINE void run_ranges(const Workers& workers, Index count, Index item_size,
                             const Body& body) {
  constexpr Index tasks_per_thread = 4; // so that a late thread delays a quarter of its share
  const Index threads = workers.threads();
  const Index wanted = lesser(count * item_size / elements_per_task, threads * tasks_per_thread);
  Index tasks = threads == 1 || wanted < 2 ? 1 : lesser(count, round_up(wanted, threads));
  const Index checks = lesser(count, count * item_size / elements_between_cancellation_checks);
  if (checks > tasks && workers.cancellation != nullptr) tasks = checks;
  workers.run(tasks, [&](Index task, [[maybe_unused]] std::byte* scratch) {
    const Index begin = task == 0 ? 0 : count * task / tasks;
    const Index end = task + 1 == tasks ? count : count * (task + 1) / tasks;
    if constexpr (std::is_invocable_v<Body, Index, Index>) body(begin, end);
    else body(begin, end, scratch);
  });
}

} // namespace tenon::inline TENON_ABI::detail
