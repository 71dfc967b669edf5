// Decision trees in the form that their kernel reads, and packing them into it.
//
// Features and thresholds become keys: integers in the same order. A column holds one feature's
// keys, with NaN as the lowest key or as the highest, so every split is one comparison.
//
// A tree's crown is its first splits, breadth first. Its exits are numbered from the left, and a
// test that sends a row right rules out all the exits on its left side. The row leaves by the first
// exit that remains (Lucchese et al., QuickScorer, 2015). That needs no look-up until the end, so a
// vector of rows takes each test at once. From an exit that is no leaf, rows walk node by node.
#pragma once

#include <limits>

#include <tenon/core/tree_tables.hpp>
#include <tenon/kernels/common/status.hpp>
#include <tenon/kernels/trees/spec.hpp>
#include <tenon/simd/lane_types.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> using TreeKey = std::make_signed_t<Word<sizeof(T)>>;

/// From the bits of a `T`, or a vector of them. -0 has the key of 0.
template <class T, class Bits> TENON_INLINE Bits tree_key(Bits bits, TreeKey<T> key_of_nan) {
  constexpr int sign_bit = 8 * sizeof(T) - 1;
  constexpr auto infinity = __builtin_bit_cast(TreeKey<T>, std::numeric_limits<T>::infinity());
  const Bits magnitude = bits & std::numeric_limits<TreeKey<T>>::max();
  const Bits sign = bits >> sign_bit;
  const Bits is_nan = (infinity - magnitude) >> sign_bit;
  return (((magnitude ^ sign) - sign) & ~is_nan) | (is_nan & key_of_nan);
}

/// A node's offset from the first split, in units that an address can scale. Leaves lie below it.
using NodePlace = std::int32_t;
inline constexpr Index node_place_bytes = 8;

/// A leaf leads to itself. Its `threshold` holds its vote, or where several are among the votes.
template <class T> struct PackedNode {
  TreeKey<T> threshold;
  std::int32_t column; ///< the offset of its keys in a tile
  NodePlace next[2];
};

template <class T> struct CrownTest {
  TreeKey<T> threshold;
  std::int32_t column;
  std::int32_t left_exits; ///< a bit for each
};

struct PackedTree {
  NodePlace root;
  std::int32_t first_target;
  std::int32_t first_test; ///< and its first exit is this plus the number of the tree
  std::int32_t tests;
  std::int32_t is_all_crown;
};

template <class T> struct PackedTrees {
  static_assert(sizeof(PackedTree) == 20 && sizeof(CrownTest<T>) == 8 + sizeof(T) &&
                    sizeof(PackedNode<T>) == 8 + 2 * sizeof(T),
                "TreeSpec::layout has these sizes");

  TENON_INLINE PackedTrees(const TreeLayout& layout, std::byte* packed)
      : column_count(reinterpret_cast<Index*>(packed)),
        trees(reinterpret_cast<PackedTree*>(packed + layout.trees)),
        columns(reinterpret_cast<std::int32_t*>(packed + layout.columns)),
        tests(reinterpret_cast<CrownTest<T>*>(packed + layout.tests)),
        exits(reinterpret_cast<NodePlace*>(packed + layout.exits)), splits(packed + layout.splits),
        votes(reinterpret_cast<T*>(packed + layout.votes)) {}

  TENON_INLINE PackedNode<T>& node(Index place) const {
    return *reinterpret_cast<PackedNode<T>*>(splits + place * node_place_bytes);
  }

  Index* column_count;
  PackedTree* trees;
  std::int32_t* columns; ///< twice the feature, plus 1 if NaN goes left
  CrownTest<T>* tests;
  NodePlace* exits;
  std::byte* splits;
  T* votes; ///< of leaves that have several, padded to whole vectors
};

/// What leaves a total as it is.
template <class T> TENON_INLINE T empty_vote(Reduction aggregate) {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  return aggregate == Reduction::sum ? 0 : aggregate == Reduction::min ? infinity : -infinity;
}

template <class T> class TreePacker {
  using Key = TreeKey<T>;

public:
  TreePacker(const TreeSpec& spec, std::byte* packed) : spec_(spec), out_(spec.layout(), packed) {}

  TENON_KERNEL void pack_splits(Span<TreeSplit> splits, const T* thresholds, std::byte* scratch) {
    auto* const offsets = reinterpret_cast<std::int32_t*>(scratch);
    for (Index i = 0; i < 2 * spec_.features; ++i) offsets[i] = -1;
    const auto column_of = [](const TreeSplit& split) {
      return 2 * split.feature + (split.nan_goes_left != 0 ? 1 : 0);
    };
    for (const TreeSplit& split : splits) offsets[column_of(split)] = 0;
    Index count = 0;
    for (std::int32_t i = 0; i < 2 * spec_.features; ++i) {
      if (offsets[i] < 0) continue;
      offsets[i] = static_cast<std::int32_t>(count * spec_.tile_rows());
      out_.columns[count++] = i;
    }
    *out_.column_count = count;
    // No number is at most NaN.
    for (TreeLink i = 0; i < splits.size(); ++i)
      out_.node(place_of(i)) = {
          tree_key<T>(__builtin_bit_cast(Key, thresholds[i]), std::numeric_limits<Key>::min()),
          offsets[column_of(splits[i])],
          {place_of(splits[i].left), place_of(splits[i].right)}};
  }

  TENON_KERNEL void pack_leaves(const T* leaves) {
    const Index width = spec_.width;
    const Index padded = spec_.padded_width();
    for (TreeLink leaf = 0; leaf < spec_.leaves; ++leaf) {
      const NodePlace place = place_of(~leaf);
      out_.node(place) = {
          width == 1 ? __builtin_bit_cast(Key, leaves[leaf]) : leaf, 0, {place, place}};
      for (Index i = 0; width > 1 && i < padded; ++i)
        out_.votes[leaf * padded + i] =
            i < width ? leaves[leaf * width + i] : empty_vote<T>(spec_.aggregate);
    }
  }

  TENON_KERNEL void pack_crowns(Span<TreeRoot> trees) {
    std::int32_t used = 0;
    for (Index number = 0; number < trees.size(); ++number) {
      PackedTree& tree = out_.trees[number];
      tree = {place_of(trees[number].root), trees[number].first_target, used, 0, 0};
      grow_crown(tree, out_.exits + used + number,
                 lesser(max_crown_tests, spec_.max_tests() - used));
      used += tree.tests;
    }
  }

private:
  static NodePlace place_of(TreeLink link) {
    return link * static_cast<NodePlace>(sizeof(PackedNode<T>) / node_place_bytes);
  }

  /// Makes a test of the highest exit that is a split, for as long as there is one and room for it.
  TENON_KERNEL void grow_crown(PackedTree& tree, NodePlace* exits, Index room) {
    CrownTest<T>* const tests = out_.tests + tree.first_test;
    int depths[max_crown_tests + 1] = {};
    exits[0] = tree.root;
    for (;; ++tree.tests) {
      int at = -1;
      for (int i = 0; i <= tree.tests; ++i)
        if (exits[i] >= 0 && (at < 0 || depths[i] < depths[at])) at = i;
      tree.is_all_crown = at < 0 ? 1 : 0;
      if (at < 0 || tree.tests == room) return;
      // That exit becomes two, here and in every test.
      for (int i = tree.tests; i >= at; --i) {
        exits[i + 1] = exits[i];
        depths[i + 1] = depths[i];
      }
      for (int i = 0; i < tree.tests; ++i) {
        const Index bits = tests[i].left_exits;
        tests[i].left_exits =
            static_cast<std::int32_t>((bits & ((Index{2} << at) - 1)) | (bits >> at << (at + 1)));
      }
      const PackedNode<T>& split = out_.node(exits[at]);
      tests[tree.tests] = {split.threshold, split.column, 1 << at};
      for (const int side : {0, 1}) {
        exits[at + side] = split.next[side];
        ++depths[at + side];
      }
    }
  }

  const TreeSpec& spec_;
  PackedTrees<T> out_;
};

/// `tables` are the trees, the splits, the thresholds and the leaves, all dense.
template <class T>
[[nodiscard]] TENON_KERNEL Status pack_trees(const TreeSpec& spec, const void* const* tables,
                                             std::byte* packed, std::byte* scratch) {
  const TreeTables given{{static_cast<const TreeRoot*>(tables[0]), spec.trees},
                         {static_cast<const TreeSplit*>(tables[1]), spec.splits},
                         spec.leaves,
                         spec.width,
                         spec.features,
                         spec.targets};
  if (given.fault() != nullptr) return Status::index_out_of_range;
  TreePacker<T> packer(spec, packed);
  packer.pack_splits(given.splits, static_cast<const T*>(tables[2]), scratch);
  packer.pack_leaves(static_cast<const T*>(tables[3]));
  packer.pack_crowns(given.trees);
  return Status::ok;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
