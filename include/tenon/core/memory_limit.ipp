#pragma once

#include <unistd.h>

#include <tenon/core/cold.hpp>
#include <tenon/core/control_group.hpp>
#include <tenon/core/memory_limit.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Index installed_memory() {
  return run_cold([&] {
    return lesser(Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
                  control_group::memory_share());
  });
}

} // namespace tenon::inline TENON_ABI::detail
