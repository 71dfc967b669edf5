// Surviving the errors for which LLVM ends the process.
//
// Its handler may not return, and may not throw either: LLVM is built without exceptions, and keeps
// global lists of objects on its stack. So LLVM works in a thread of its own, which stops for good.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <thread>

#include <llvm-c/ErrorHandling.h>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// The objects that LLVM was working on must not be touched again.
struct FatalError : Error {
  using Error::Error;
};

inline std::promise<void>*& outcome_of_this_thread() {
  thread_local std::promise<void>* outcome = nullptr;
  return outcome;
}

/// For any other user of LLVM it does as LLVM's own handler would.
inline void handle_fatal_error(const char* reason) {
  if (outcome_of_this_thread() == nullptr) {
    (void)std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    return;
  }
  outcome_of_this_thread()->set_exception(
      std::make_exception_ptr(FatalError(join("LLVM: ", reason), ErrorKind::unsupported)));
  for (;;) std::this_thread::sleep_for(std::chrono::hours(24));
}

inline std::thread start_working(const std::function<void()>& work, std::promise<void> promise) {
  try {
    return std::thread([&work, outcome = std::move(promise)]() mutable {
      outcome_of_this_thread() = &outcome;
      try {
        work();
        outcome.set_value();
      } catch (...) {
        outcome.set_exception(std::current_exception());
      }
    });
  } catch (const std::system_error& error) {
    fail(ErrorKind::unsupported, "cannot start a thread for LLVM: ", error.what());
  }
}

/// Waits for `work`, and throws what it throws or a `FatalError`.
inline void survive_fatal_errors(const std::function<void()>& work) {
  static std::once_flag installed;
  std::call_once(installed, LLVMInstallFatalErrorHandler, handle_fatal_error);
  std::promise<void> promise;
  std::future<void> outcome = promise.get_future();
  std::thread worker = start_working(work, std::move(promise));
  try {
    outcome.get();
  } catch (const FatalError&) {
    worker.detach();
    throw;
  } catch (...) {
    worker.join();
    throw;
  }
  worker.join();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
