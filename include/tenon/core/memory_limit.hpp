// A cap on the memory that all tensors, weights and arenas hold together.
//
// Linux grants more memory than it has and kills the process that then uses it, so a failed
// allocation cannot be relied on to stop a model that is too large.
#pragma once

#include <atomic>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

inline std::atomic<Index> chosen_memory_limit = 0;
inline std::atomic<Index> memory_in_use = 0;

/// The machine's memory, or this process's share of it.
TENON_DECL Index installed_memory();

} // namespace detail

/// How many bytes the process's tensors may hold. Asking for more raises an `Error` of kind
/// `out_of_memory`.
///
///     set_memory_limit(memory_limit() / 2);
inline Index memory_limit() {
  static const Index installed = detail::installed_memory();
  const Index chosen = detail::chosen_memory_limit.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : installed;
}

/// Applies to every thread, from the next allocation on. Zero restores the default, which is the
/// memory of the machine or the process's control group.
///
///     set_memory_limit(Index{512} << 20);
inline void set_memory_limit(Index bytes) {
  if (bytes < 0) detail::fail(ErrorKind::bad_input, "a memory limit cannot be negative");
  detail::chosen_memory_limit.store(bytes, std::memory_order_relaxed);
}

namespace detail {

/// Small blocks are not counted, so that threads do not contend for the counter.
inline constexpr Index least_counted_bytes = 1 << 16;

inline void release_memory(Index bytes) {
  if (bytes >= least_counted_bytes) memory_in_use.fetch_sub(bytes, std::memory_order_relaxed);
}

inline void reserve_memory(Index bytes) {
  if (bytes < least_counted_bytes) return;
  const Index before = memory_in_use.fetch_add(bytes, std::memory_order_relaxed);
  if (bytes <= memory_limit() - before) return;
  release_memory(bytes);
  fail(ErrorKind::out_of_memory, "out of memory: ", bytes, " bytes were needed beside ", before,
       " in use, and the limit is ", memory_limit());
}

inline void require_free_memory(Index bytes) {
  reserve_memory(bytes);
  release_memory(bytes);
}

} // namespace detail
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/core/memory_limit.ipp>
#endif
