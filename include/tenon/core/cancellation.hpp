// Stopping a run from another thread.
#pragma once

#include <atomic>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail {

/// One run's view of the caller's flag, which may be null. A kernel that has seen it set leaves its
/// result unfinished, so it stays set here even if the caller clears it.
class Cancellation {
public:
  explicit Cancellation(const std::atomic<bool>* flag) : flag_(flag) {}

  bool is_possible() const { return flag_ != nullptr; }

  bool is_requested() const {
    if (flag_ == nullptr) return false;
    if (flag_->load(std::memory_order_relaxed)) is_seen_.store(true, std::memory_order_relaxed);
    return is_seen_.load(std::memory_order_relaxed);
  }

  void check() const {
    if (is_requested()) fail(ErrorKind::cancelled, "the run was cancelled");
  }

private:
  const std::atomic<bool>* flag_;
  mutable std::atomic<bool> is_seen_ = false;
};

} // namespace tenon::inline TENON_ABI::detail
