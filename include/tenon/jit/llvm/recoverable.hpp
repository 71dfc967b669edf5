// Which failures the JIT may go on from.
#pragma once

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// For a handler that goes on without some code or a cache. It throws the error again if memory ran
/// out or the run was cancelled, which is for the caller to know.
inline void rethrow_unless_recoverable(const Error& error) {
  if (error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::cancelled) throw;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
