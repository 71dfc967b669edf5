// How the compiled library holds its kernels for several instruction sets, and picks among them.
//
// The few functions that lead from shared code to code for one instruction set are templates that
// take an `AtLevel`. The library compiles each of them, and all that it calls, once for each level.
#pragma once

#include <tenon/core/error.hpp>

/// The level that this translation unit defines those functions for.
#ifndef TENON_LEVEL
#define TENON_LEVEL 0
#endif

namespace tenon::inline TENON_ABI::detail {

/// 1 to 4 are the levels of x86-64. 0 is the only one, where there is no choice.
template <int Level> struct AtLevel {};

#ifdef TENON_LEVELS

/// The first of `TENON_LEVELS` that this processor runs, or the one that the variable names.
inline int choose_level() {
  constexpr std::string_view names[] = {"", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  __builtin_cpu_init();
  const bool runs[] = {false, true, __builtin_cpu_supports("x86-64-v2") != 0,
                       __builtin_cpu_supports("x86-64-v3") != 0,
                       __builtin_cpu_supports("x86-64-v4") != 0};
  const char* const variable = std::getenv("TENON_ARCH"); // NOLINT(concurrency-mt-unsafe)
  const std::string_view wanted = variable == nullptr ? "" : variable;
  const bool wants_best = wanted.empty() || wanted == "native";
  std::string held;
  for (const int level : {TENON_LEVELS}) {
    if (runs[level] && (wants_best || wanted == names[level])) return level;
    held += join(held.empty() ? "" : ", ", names[level]);
  }
  fail(ErrorKind::unsupported, "no kernels ",
       wants_best ? "" : join("for ", wanted, " (from TENON_ARCH) "),
       "run on this processor; this build has those for ", held);
}

inline int chosen_level() {
  static const int level = choose_level();
  return level;
}

template <int First, int... Others, class Call> auto at_chosen_level(const Call& call) {
  if constexpr (sizeof...(Others) > 0) {
    if (chosen_level() != First) return at_chosen_level<Others...>(call);
  }
  return call(AtLevel<First>{});
}

/// Returns `call(level)`.
template <class Call> auto at_best_level(const Call& call) {
  chosen_level(); // fails if there is none
  return at_chosen_level<TENON_LEVELS>(call);
}

#else

template <class Call> auto at_best_level(const Call& call) { return call(AtLevel<TENON_LEVEL>{}); }

#endif

} // namespace tenon::inline TENON_ABI::detail
