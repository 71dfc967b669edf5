// Waiting for another run in a way that a run's limits can end.
#pragma once

#include <chrono>
#include <mutex>

#include <tenon/core/cancellation.hpp>

namespace tenon::inline TENON_ABI::detail {

inline std::unique_lock<std::timed_mutex> lock_unless(const Cancellation& cancellation,
                                                      std::timed_mutex& mutex) {
  if (!cancellation.is_possible()) return std::unique_lock(mutex);
  constexpr std::chrono::milliseconds patience(1);
  std::unique_lock lock(mutex, std::try_to_lock);
  // ThreadSanitizer does not see a lock that waits on the steady clock.
  while (!lock && !lock.try_lock_until(std::chrono::system_clock::now() + patience))
    cancellation.check();
  return lock;
}

} // namespace tenon::inline TENON_ABI::detail
