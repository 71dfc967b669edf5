// Ensembles of decision trees, with no branch on a comparison. packed.hpp describes their form.
//
// Layout: a tile holds the keys of some rows, [column][row], and then their totals, [row][target].
// Loops: block of tiles, group of trees, tile, tree; then the crown on vectors of rows, and walks
// on several rows at once. A few rows instead walk several trees at once. Either way a row's votes
// are taken in the order of the trees, so its result does not depend on the rows beside it.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/share.hpp>
#include <tenon/kernels/trees/packed.hpp>
#include <tenon/simd/fold.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> class TreeEnsembleRun {
  using Key = TreeKey<T>;
  static constexpr int lanes = simd::lanes<T>;
  using Keys = simd::Raw<Key, lanes>;
  static constexpr int tile_rows = tree_tile_vectors * lanes;

public:
  /// A tile's rows are padded to a multiple of this.
  static constexpr int row_step = greater_of(tree_walkers, 2 * lanes);

  TreeEnsembleRun(const TreeSpec& spec, const T* x, std::byte* packed, T* y)
      : spec_(spec), in_(spec.layout(), packed), x_(x), y_(y), pitch_(spec.totals_pitch()),
        width_(spec.padded_width()) {}

  TENON_KERNEL void run(IndexRange rows, const Workers& workers, std::byte* scratch) const {
    const Index block_rows = spec_.block_tiles() * tile_rows;
    const Index group = spec_.group_trees();
    for (Index first = rows.first; first < rows.last; first += block_rows) {
      const Index last = lesser(first + block_rows, rows.last);
      const auto for_each_tile = [&](const auto& work) TENON_INLINE_LAMBDA {
        std::byte* room = scratch;
        for (Index row = first; row < last; row += tile_rows, room += spec_.tile_bytes())
          work(Tile{row, lesser<Index>(tile_rows, last - row), reinterpret_cast<Key*>(room),
                    reinterpret_cast<T*>(room) + tile_rows * spec_.max_columns()});
      };
      for_each_tile([&](const Tile& tile) { begin(tile); });
      for (Index tree = 0; tree < spec_.trees; tree += group) {
        if (workers.is_cancelled()) return;
        const IndexRange trees{tree, lesser(tree + group, spec_.trees)};
        for_each_tile([&](const Tile& tile) { take_votes(tile, trees); });
      }
      for_each_tile([&](const Tile& tile) { finish(tile); });
    }
  }

private:
  struct Tile {
    Index first;
    Index rows;
    Key* keys;
    T* totals;

    /// Up to this many, walking takes less time than crowns do on `row_step` rows. An estimate.
    bool has_few_rows() const { return rows <= 3; }
    Index padded_rows() const { return round_up(rows, row_step); }
  };

  TENON_KERNEL void begin(const Tile& tile) const {
    const Index features = spec_.features;
    const Index rows = tile.rows;
    const Index padded = tile.padded_rows();
    const Index columns = *in_.column_count;
    const auto key_of_nan = [&](Index column) TENON_INLINE_LAMBDA {
      return (in_.columns[column] & 1) != 0 ? std::numeric_limits<Key>::min()
                                            : std::numeric_limits<Key>::max();
    };
    for (Index column = 0; column < columns; ++column) {
      const T* const from = x_ + tile.first * features + in_.columns[column] / 2;
      Key* const keys = tile.keys + column * tile_rows;
      if (tile.has_few_rows()) {
        for (Index row = 0; row < rows; ++row)
          keys[row] = tree_key<T>(load_element<Key>(from + row * features), key_of_nan(column));
        continue;
      }
      store_simd(keys + padded - lanes, Simd<Key, lanes>{}, Constant<lanes>{});
      for (Index row = rows; row < padded - lanes; ++row) keys[row] = 0;
#pragma GCC unroll 4
      for (Index row = 0; row < rows; ++row) keys[row] = load_element<Key>(from + row * features);
    }
    // Apart from the pass above, as a vector cannot be forwarded from several stores.
    for (Index column = 0; column < columns && !tile.has_few_rows(); ++column) {
      const Key for_nan = key_of_nan(column);
      for (Index row = 0; row < padded; row += lanes) {
        Key* const keys = tile.keys + column * tile_rows + row;
        store_simd(keys, Simd<Key, lanes>{tree_key<T>(load_element<Keys>(keys), for_nan)},
                   Constant<lanes>{});
      }
    }
    const T empty = empty_vote<T>(spec_.aggregate);
    for (Index i = 0; i < rows * pitch_; ++i) tile.totals[i] = empty;
  }

  TENON_KERNEL void finish(const Tile& tile) const {
    const T empty = empty_vote<T>(spec_.aggregate);
    const Index targets = spec_.targets;
    for (Index row = 0; row < tile.rows; ++row) {
      for (Index i = 0; i < targets; ++i) {
        const T total = tile.totals[row * pitch_ + i];
        y_[(tile.first + row) * targets + i] = total == empty ? 0 : total;
      }
    }
  }

  TENON_KERNEL void take_votes(const Tile& tile, IndexRange trees) const {
    if (spec_.aggregate == Reduction::sum) take_votes_by(Reducer<Reduction::sum>{}, tile, trees);
    else if (spec_.aggregate == Reduction::min)
      take_votes_by(Reducer<Reduction::min>{}, tile, trees);
    else take_votes_by(Reducer<Reduction::max>{}, tile, trees);
  }

  template <class Combine>
  TENON_INLINE void take_votes_by(Combine combine, const Tile& tile, IndexRange trees) const {
    NodePlace leaves[tile_rows];
    if (!tile.has_few_rows()) {
      for (Index tree = trees.first; tree < trees.last; ++tree) {
        find_leaves_of_rows(tile, tree, leaves);
        T* const totals = tile.totals + in_.trees[tree].first_target;
        add_votes(combine, leaves, tile.rows,
                  [totals, pitch = pitch_](Index row) { return totals + row * pitch; });
      }
      return;
    }
    for (Index first = trees.first; first < trees.last; first += tile_rows) {
      const Index count = lesser<Index>(tile_rows, trees.last - first);
      const PackedTree* const some = in_.trees + first;
      for (Index row = 0; row < tile.rows; ++row) {
        find_leaves_in_trees(tile.keys + row, some, count, leaves);
        T* const totals = tile.totals + row * pitch_;
        add_votes(combine, leaves, count,
                  [totals, some](Index tree) { return totals + some[tree].first_target; });
      }
    }
  }

  template <class Combine, class TotalsOf>
  TENON_INLINE void add_votes(Combine combine, const NodePlace* leaves, Index count,
                              TotalsOf totals_of) const {
    const PackedTrees<T> in = in_;
    const Index width = width_;
    if (width == 1) {
#pragma GCC unroll 4
      for (Index i = 0; i < count; ++i)
        *totals_of(i) = combine(*totals_of(i), __builtin_bit_cast(T, in.node(leaves[i]).threshold));
      return;
    }
    using Votes = simd::Raw<T, lanes>;
    for (Index start = 0; start < width; start += lanes) {
      for (Index i = 0; i < count; ++i) {
        const T* const votes = in.votes + in.node(leaves[i]).threshold * width + start;
        T* const totals = totals_of(i) + start;
        store_simd(totals,
                   Simd<T, lanes>{combine(load_element<Votes>(totals), load_element<Votes>(votes))},
                   Constant<lanes>{});
      }
    }
  }

  TENON_KERNEL void find_leaves_of_rows(const Tile& tile, Index number, NodePlace* leaves) const {
    const PackedTree& tree = in_.trees[number];
    const NodePlace* const exits = in_.exits + tree.first_test + number;
    const Index padded = tile.padded_rows();
    alignas(simd::register_bytes) Key open[tile_rows];
    if (padded == tile_rows) pass_crown<tree_tile_vectors>(tree, tile.keys, open);
    else
      for (Index row = 0; row < padded; row += row_step)
        pass_crown<row_step / lanes>(tree, tile.keys + row, open + row);
    for (Index row = 0; row < padded; row += tree_walkers) {
      TENON_UNROLLED
      for (int i = 0; i < tree_walkers; ++i)
        leaves[row + i] = exits[__builtin_ctz(static_cast<unsigned>(open[row + i]))];
    }
    if (tree.is_all_crown != 0) return;
    for (Index row = 0; row < tile.rows; row += tree_walkers)
      walk<1>(tile.keys + row, leaves + row);
  }

  TENON_KERNEL void find_leaves_in_trees(const Key* keys, const PackedTree* trees, Index count,
                                         NodePlace* leaves) const {
    for (Index i = 0; i < round_up(count, tree_walkers); ++i)
      leaves[i] = trees[lesser(i, count - 1)].root;
    // With no split there is no key to read.
    for (Index i = 0; i < count && spec_.splits > 0; i += tree_walkers) walk<0>(keys, leaves + i);
  }

  /// Gives each row a bit for each exit that no test rules out.
  template <int Vectors>
  TENON_INLINE void pass_crown(const PackedTree& tree, const Key* keys, Key* open) const {
    Keys closed[Vectors] = {};
    const CrownTest<T>* const end = in_.tests + tree.first_test + tree.tests;
    for (const CrownTest<T>* test = in_.tests + tree.first_test; test != end; ++test) {
      const Keys threshold = splat<lanes>(test->threshold).lanes;
      const Keys left_exits = splat<lanes>(Key{test->left_exits}).lanes;
      const Key* const column = keys + test->column;
      TENON_UNROLLED
      for (int i = 0; i < Vectors; ++i)
        closed[i] |= (load_element<Keys>(column + Index{i} * lanes) > threshold) & left_exits;
    }
    TENON_UNROLLED
    for (int i = 0; i < Vectors; ++i)
      store_simd(open + Index{i} * lanes, Simd<Key, lanes>{~closed[i]}, Constant<lanes>{});
  }

  /// Moves each of `tree_walkers` places down to its leaf. Their rows are `RowStep` apart.
  template <Index RowStep> TENON_INLINE void walk(const Key* keys, NodePlace* places) const {
    const PackedTrees<T> in = in_;
    Index at[tree_walkers];
    TENON_UNROLLED
    for (int i = 0; i < tree_walkers; ++i) at[i] = places[i];
    for (Index all = 0; all >= 0;) {
      all = -1;
      TENON_UNROLLED
      for (int i = 0; i < tree_walkers; ++i) {
        const PackedNode<T>& node = in.node(at[i]);
        at[i] = node.next[keys[node.column + i * RowStep] > node.threshold ? 1 : 0];
        all &= at[i];
      }
    }
    TENON_UNROLLED
    for (int i = 0; i < tree_walkers; ++i) places[i] = static_cast<NodePlace>(at[i]);
  }

  const TreeSpec& spec_;
  PackedTrees<T> in_;
  const T* x_;
  T* y_;
  Index pitch_;
  Index width_;
};

template <class T>
TENON_KERNEL void run_trees(const TreeSpec& spec, const T* x, std::byte* packed, T* y,
                            const Workers& workers) {
  constexpr Index steps_for_a_tree = 16; // on one row, at the least
  constexpr Index unit = TreeEnsembleRun<T>::row_step;
  const TreeEnsembleRun<T> ensemble(spec, x, packed, y);
  const Index units = ceil_div(spec.rows, unit);
  const Index tasks =
      lesser(units, threads_worth(spec.rows * spec.trees * steps_for_a_tree, workers.threads()));
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    const IndexRange part = even_part(units, tasks, task);
    ensemble.run({part.first * unit, lesser(part.last * unit, spec.rows)}, workers, scratch);
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template Status pack_trees<float>(const TreeSpec&, const void* const*, std::byte*,
                                         std::byte*);
extern template Status pack_trees<double>(const TreeSpec&, const void* const*, std::byte*,
                                          std::byte*);
extern template void run_trees(const TreeSpec&, const float*, std::byte*, float*, const Workers&);
extern template void run_trees(const TreeSpec&, const double*, std::byte*, double*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
