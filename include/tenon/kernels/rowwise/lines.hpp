// The walk of kernels that work on one contiguous line of each operand at a time.
//
// Layout: any strides between the lines. Loops: tile of lines, and its rows and columns.
#pragma once

#include <tenon/kernels/rowwise/spec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Calls `body(offsets)` for each element of the tile, with its offset in each operand.
template <class Holder, int Operands, class Body>
TENON_INLINE void for_each_in_tile(Holder holder, const Tile<Operands>& tile, const Body& body) {
  const auto& walk = holder.value.walk;
  for (Index r = 0; r < tile.rows; ++r) {
    for (Index c = 0; c < tile.cols; ++c) {
      Index offsets[Operands];
      unroll<Operands>([&](int k) TENON_INLINE_LAMBDA {
        offsets[k] = tile.offset[k] + r * walk.row().stride[k] + c * walk.col().stride[k];
      });
      body(offsets);
    }
  }
}

/// Calls `body(offsets)` for each line of a spec that derives from `Lines`.
template <class Holder, class Body>
TENON_INLINE void for_each_line(Holder holder, const Workers& workers, const Body& body) {
  const auto& spec = holder.value;
  const auto run = [&](Index begin, Index end) {
    keep_stores();
    for (Index number = begin; number < end; ++number)
      for_each_in_tile(holder, locate_tile(holder, number), body);
  };
  if (spec.tiles <= 1) return run(0, spec.tiles);
  run_ranges(workers, spec.tiles, spec.walk.row().step * spec.walk.col().step * spec.length, run);
}

} // namespace tenon::inline TENON_ABI::detail
