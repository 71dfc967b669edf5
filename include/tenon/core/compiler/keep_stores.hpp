// GCC 12 and 13 may rewrite a loop's address as an offset from null. They then take the rest of the
// loop for unreachable, conclude that its function stores nothing, and drop the calls to it. Which
// loops they do this to depends on their sizes, so every function of the kernels that holds a loop
// is `TENON_INLINE`, is `TENON_KERNEL`, or calls `keep_stores()` outside its loops; a test holds
// that. Code that is inlined into an expression calls it last, so that the operands stay in
// registers.
#pragma once

#include <type_traits>

#include <tenon/core/config.hpp>

/// For a kernel that is never inlined.
#ifdef __clang__
#define TENON_KERNEL [[gnu::noinline]]
#else
#define TENON_KERNEL [[gnu::noipa]]
#endif

namespace tenon::inline TENON_ABI::detail {

TENON_INLINE constexpr void keep_stores() {
#ifndef __clang__
  if (!std::is_constant_evaluated()) asm volatile("" : : : "memory");
#endif
}

} // namespace tenon::inline TENON_ABI::detail
