// The tables that hold the structure of decision trees; see `tree_ensemble`.
#pragma once

#include <cstdint>

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// So that the kernel's offsets fit in 32 bits.
inline constexpr Index max_tree_table_rows = Index{1} << 28;

/// The number of a split, or `~n` for leaf `n`.
using TreeLink = std::int32_t;

struct TreeRoot {
  TreeLink root;
  std::int32_t first_target;
};

struct TreeSplit {
  std::int32_t feature;
  TreeLink left;
  TreeLink right;
  std::int32_t nan_goes_left;
};

struct TreeTables {
  Span<TreeRoot> trees;
  Span<TreeSplit> splits;
  Index leaves = 0;
  Index width = 1; ///< of a leaf
  Index features = 0;
  Index targets = 1;

  /// Null if every walk stays within the tables and ends.
  constexpr const char* fault() const {
    const auto is_after = [&](TreeLink link, Index split) {
      return link < 0 ? ~link < leaves : link > split && link < splits.size();
    };
    for (const TreeRoot& tree : trees) {
      if (!is_after(tree.root, -1)) return "a tree's root is neither a split nor a leaf";
      if (tree.first_target < 0 || tree.first_target + width > targets)
        return "a tree's targets are out of range";
    }
    for (Index i = 0; i < splits.size(); ++i) {
      if (splits[i].feature < 0 || splits[i].feature >= features)
        return "a split reads a feature that the input lacks";
      if (!is_after(splits[i].left, i) || !is_after(splits[i].right, i))
        return "a split's child is neither a later split nor a leaf";
    }
    return nullptr;
  }
};

} // namespace tenon::inline TENON_ABI::detail
