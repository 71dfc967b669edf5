// How many rows of a product, and how much of its depth, stay in the caches together.
#pragma once

#include <tenon/kernels/common/pinned_blocks.hpp>
#include <tenon/kernels/gemm/panels.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A block's table of offsets is on the stack and in L1, at 24 bytes a row: 6 kB.
inline constexpr Index max_block_rows = 256;

/// A panel is fetched once for each block, which then costs at most an eighth of a pass over it.
inline constexpr Index least_block_tiles = 8;

/// Eight rows of `a` this deep, in floats, are the 32 kB of L1.
inline constexpr Index deepest_block = 1024;

/// Whether packed weights fit half of L2, leaving the rest to the input and the output.
constexpr bool stay_in_cache(const PanelLayout& panels, Index depth, Index element_bytes) {
  return depth * panels.padded_columns() * element_bytes <= l2_bytes / 2;
}

/// How many rows should pass over a panel before the next. While the weights stay in L2,
/// few rows keep the input in L1. Otherwise each block fetches all the weights again.
constexpr Index choose_block_rows(const PanelLayout& panels, Index depth, Index row_bytes,
                                  DType type, Index pinned = 0) {
  const Index room = stay_in_cache(panels, depth, size_of(type)) ? l1_bytes / 2 : l2_bytes / 2;
  const Index tile = panels.tile_rows();
  if (pinned > 0) return clamped(pinned, tile, max_block_rows) / tile * tile;
  return clamped(room / greater_of<Index>(row_bytes, 1), least_block_tiles * tile, max_block_rows) /
         tile * tile;
}

/// The deepest part of a sum to do at once: a panel and its successor share half of L2.
constexpr Index max_block_depth(const PanelLayout& panels, DType type) {
  return lesser<Index>(l2_bytes / 4 / (panels.width() * size_of(type)), deepest_block);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
