// The sizes that a user or a tuning has chosen for one layer, in place of its cost model's.
#pragma once

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Zero leaves a size to the cost model. Any other is only a wish, which may come from a file, so a
/// spec brings it into the range that its loops take.
struct PinnedBlocks {
  Index rows = 0;
  Index depth = 0;
  Index strip = 0;
};

constexpr Index pinned_or(Index pinned, Index otherwise) { return pinned > 0 ? pinned : otherwise; }

} // namespace tenon::inline TENON_ABI::detail
