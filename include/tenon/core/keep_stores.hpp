// GCC 12 and 13 may rewrite a loop's address as an offset from null. They then take the rest of the
// loop for unreachable, conclude that its function stores nothing, and drop the calls to it. Which
// loops they do this to depends on their sizes, so every function that a kernel's loops may end up
// in either calls `keep_stores()` outside them or is `TENON_KERNEL`. Code that is inlined into an
// expression calls it last, so that the operands stay in registers.
#pragma once

#include <tenon/core/config.hpp>

/// For a kernel that is never inlined.
#ifdef __clang__
#define TENON_KERNEL [[gnu::noinline]]
#else
#define TENON_KERNEL [[gnu::noipa]]
#endif

namespace tenon::inline TENON_ABI::detail {

TENON_INLINE void keep_stores() {
#ifndef __clang__
  asm volatile("" : : : "memory");
#endif
}

} // namespace tenon::inline TENON_ABI::detail
