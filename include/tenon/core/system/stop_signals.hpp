// The signals that ask a process to stop.
#pragma once

#include <csignal>
#include <initializer_list>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Makes them wait, for this thread. Returns the mask that it had.
inline sigset_t block_stop_signals() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) sigaddset(&held, signal);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &held, &before);
  return before;
}

} // namespace tenon::inline TENON_ABI::detail
