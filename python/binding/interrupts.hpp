// Lets Ctrl-C stop work that runs without the interpreter's lock.
#pragma once

#include <atomic>
#include <csignal>

#include <nanobind/nanobind.h>

#include <tenon/core/error.hpp>

namespace binding {

namespace nb = nanobind;

/// While it lives on the main thread, SIGINT sets `flag` as well as telling Python.
class InterruptWatch {
public:
  explicit InterruptWatch(std::atomic<bool>& flag) {
    if (PyThread_get_thread_ident() != main_thread) return;
    sigaction(SIGINT, nullptr, &pythons_);
    if (pythons_.sa_handler == SIG_DFL || pythons_.sa_handler == SIG_IGN ||
        (pythons_.sa_flags & SA_SIGINFO) != 0)
      return;
    is_watching_ = true;
    was_interrupted_ = false;
    flag_ = &flag;
    struct sigaction own = pythons_;
    own.sa_handler = [](int number) {
      was_interrupted_ = true;
      if (std::atomic<bool>* const watched = flag_) *watched = true;
      pythons_.sa_handler(number);
    };
    sigaction(SIGINT, &own, nullptr);
  }

  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  ~InterruptWatch() {
    if (!is_watching_) return;
    sigaction(SIGINT, &pythons_, nullptr);
    std::atomic<bool>* const watched = flag_.exchange(nullptr);
    if (was_interrupted_) *watched = false;
  }

  bool was_interrupted() const { return is_watching_ && was_interrupted_; }

  /// Python runs signal handlers only there.
  static inline unsigned long main_thread = 0;

private:
  static inline struct sigaction pythons_ = {};
  static inline std::atomic<std::atomic<bool>*> flag_ = nullptr;
  static inline std::atomic<bool> was_interrupted_ = false;
  bool is_watching_ = false;
};

/// Raises what a signal's handler raises. It may be called with or without the lock.
inline void check_signals() {
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Calls `work`, which stops when `flag` is set, without the lock. If Ctrl-C stopped it and
/// Python's handler then raises nothing, it begins again.
template <class Work> auto interruptibly(std::atomic<bool>& flag, const Work& work) {
  for (;; check_signals()) {
    const InterruptWatch watch(flag);
    try {
      const nb::gil_scoped_release unlocked;
      return work();
    } catch (const tenon::Error& error) {
      if (error.kind() != tenon::ErrorKind::cancelled || !watch.was_interrupted()) throw;
    }
  }
}

} // namespace binding
