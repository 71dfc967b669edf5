// The sizes of an ensemble of decision trees, and the layout of its packed form and its scratch.
#pragma once

#include <tenon/core/function.hpp>
#include <tenon/kernels/common/spec.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A crown has one exit more than it has tests, and a bit of a 32-bit lane for each exit.
inline constexpr Index max_crown_tests = 31;

/// The vectors of rows in a tile. Their masks stay in registers while a crown's tests go by.
inline constexpr int tree_tile_vectors = 8;

/// A step of a walk waits for three loads, so this many walks go on at once.
inline constexpr int tree_walkers = 8;

/// Where each part of the packed form starts, in bytes. See packed.hpp.
struct TreeLayout {
  Index trees = 0;
  Index columns = 0;
  Index tests = 0;
  Index exits = 0;
  Index leaves = 0;
  Index splits = 0;
  Index votes = 0;
  Index bytes = 0;
};

/// `x` and the result are dense.
struct TreeSpec {
  DType type = DType::f32;
  Reduction aggregate = Reduction::sum;
  Index rows = 0;
  Index features = 0;
  Index trees = 0;
  Index splits = 0;
  Index leaves = 0;
  Index width = 1; ///< of a leaf
  Index targets = 1;

  constexpr Index tile_rows() const { return tree_tile_vectors * lanes_of(type); }
  /// A feature has a column for each side that its splits send NaN to.
  constexpr Index max_columns() const { return lesser(2 * features, splits); }
  /// Splits may have several parents, and are then repeated in a crown while there is room.
  constexpr Index max_tests() const { return lesser(max_crown_tests * trees, 2 * splits); }
  constexpr Index padded_width() const { return width == 1 ? 1 : round_up(width, lanes_of(type)); }
  constexpr Index totals_pitch() const { return targets + padded_width() - width; }
  constexpr Index node_bytes() const { return 8 + 2 * size_of(type); }

  constexpr TreeLayout layout() const {
    constexpr Index tree_bytes = 20;
    Index end = cache_line_bytes; // after the number of columns
    const auto take = [&](Index bytes) {
      const Index start = round_up(end, cache_line_bytes);
      end = start + bytes;
      return start;
    };
    return {.trees = take(trees * tree_bytes),
            .columns = take(max_columns() * 4),
            .tests = take(max_tests() * (8 + size_of(type))),
            .exits = take((max_tests() + trees) * 4),
            .leaves = take((leaves + splits) * node_bytes()),
            .splits = end - splits * node_bytes(),
            .votes = take(width == 1 ? 0 : leaves * padded_width() * size_of(type)),
            .bytes = end};
  }

  /// Its keys, and then its totals.
  constexpr Index tile_bytes() const {
    return tile_rows() * (max_columns() + totals_pitch()) * size_of(type);
  }

  // A block's tiles and a group's nodes each take a quarter of L2. Both are estimates.

  constexpr Index block_tiles() const {
    return clamped<Index>(l2_bytes / 4 / tile_bytes(), 1,
                          greater_of<Index>(ceil_div(rows, tile_rows()), 1));
  }
  constexpr Index group_trees() const {
    return greater_of<Index>(l2_bytes / 4 * trees / ((splits + leaves + 1) * node_bytes()), 1);
  }

  constexpr Index scratch_bytes() const { return block_tiles() * tile_bytes(); }
  /// For the number of each column.
  constexpr Index packing_scratch_bytes() const { return 2 * features * 4; }

  /// Whether the offset of every key fits in 32 bits.
  constexpr bool is_addressable() const { return 2 * features * tile_rows() < Index{1} << 31; }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
