// Code that runs once a load is `[[gnu::cold]]`, which compiles sooner. GCC takes all that follows
// a call of it for cold too, in any caller that it can see into, and would optimise the user's own
// loops for size.
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Returns `work()`, and hides from its callers that it is cold.
template <class Work> TENON_KERNEL auto run_cold(const Work& work) { return work(); }

} // namespace tenon::inline TENON_ABI::detail
