// Stopping a run from another thread, or at a certain time.
#pragma once

#include <atomic>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI {

/// A time on any of `<chrono>`'s clocks, or none.
///
///     session.run(inputs, {.deadline = std::chrono::steady_clock::now() + 50ms});
class Deadline {
public:
  constexpr Deadline() = default;

  template <class TimePoint>
    requires requires { TimePoint::clock::now(); }
  Deadline(TimePoint time)
      : seconds_(seconds_of(time)), now_([] { return seconds_of(TimePoint::clock::now()); }) {}

  bool is_set() const { return now_ != nullptr; }
  bool has_passed() const { return is_set() && now_() >= seconds_; }

private:
  template <class TimePoint> static double seconds_of(TimePoint time) {
    return static_cast<double>(time.time_since_epoch().count()) *
           static_cast<double>(TimePoint::period::num) /
           static_cast<double>(TimePoint::period::den);
  }

  double seconds_ = 0;
  double (*now_)() = nullptr;
};

namespace detail {

/// One run's view of the caller's flag, which may be null, and deadline. A kernel that has seen
/// either leaves its result unfinished, so it stays seen here even if the caller clears the flag.
class Cancellation {
public:
  explicit Cancellation(const std::atomic<bool>* flag, Deadline deadline = {})
      : flag_(flag), deadline_(deadline) {}

  bool is_possible() const { return flag_ != nullptr || deadline_.is_set(); }

  bool is_requested() const {
    if (!is_possible()) return false;
    if ((flag_ != nullptr && flag_->load(std::memory_order_relaxed)) || deadline_.has_passed())
      is_seen_.store(true, std::memory_order_relaxed);
    return is_seen_.load(std::memory_order_relaxed);
  }

  void check() const {
    if (is_requested())
      fail(ErrorKind::cancelled,
           deadline_.has_passed() ? "the run passed its deadline" : "the run was cancelled");
  }

private:
  const std::atomic<bool>* flag_;
  Deadline deadline_;
  mutable std::atomic<bool> is_seen_ = false;
};

} // namespace detail
} // namespace tenon::inline TENON_ABI
