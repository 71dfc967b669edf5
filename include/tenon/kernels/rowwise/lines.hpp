// The walk of kernels that work on one contiguous line of each operand at a time.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/walk.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr int max_line_axes = 6;

/// Says where the lines start. Operand 0 is the output.
template <int Operands> struct Lines {
  bool fits = false; ///< false if too many axes remain once merged
  Index length = 0;
  Index tiles = 0;
  Walk<Operands, max_line_axes> walk;
};

/// `shape` and `strides` are those of the axes other than the line's.
template <int Operands>
constexpr Lines<Operands> lines_of(Index length, IntSpan shape, Span<IntSpan> strides) {
  Lines<Operands> lines{.fits = true, .length = length, .walk = {}};
  if (length == 0 || shape.contains(0)) return lines;
  lines.fits = arrange(lines.walk, shape, strides, 0);
  const Index lines_per_tile = ceil_div(elements_per_task / 2, length);
  lines.walk.cut(lines_per_tile, lines_per_tile);
  lines.tiles = lines.walk.count_tiles(false);
  return lines;
}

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
