#pragma once

#include <unistd.h>

#include <tenon/core/compiler/cold.hpp>
#include <tenon/core/memory_limit.hpp>
#include <tenon/core/system/control_group.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Index installed_memory() {
  return run_cold([&] {
    return lesser(Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
                  control_group::memory_share());
  });
}

} // namespace tenon::inline TENON_ABI::detail
