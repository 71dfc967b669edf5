// Stores a model's weights sparse where that pays.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tenon/core/block_pattern.hpp>
#include <tenon/core/levels.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

struct SparsityReport {
  struct Layer {
    std::string weight;
    Ints shape;                      ///< [outputs, inputs, window...]
    double zeros = 0;                ///< as a fraction of the elements
    std::optional<BlockShape> block; ///< empty if the weight is dense
    double gain = 1;                 ///< dense time over sparse time, without changes of layout
    std::string reason;              ///< why it is dense, or was left as it was
  };

  std::vector<Layer> layers;
  double gain = 1; ///< of all these layers together

  Index sparse_count() const {
    Index count = 0;
    for (const Layer& layer : layers) count += layer.block ? 1 : 0;
    return count;
  }
};

struct SparsifyOptions {
  /// By default each layer gets the shape that suits it, and pruning is by 4x1.
  std::optional<BlockShape> block = {};
  /// First zeroes this fraction of each weight's blocks, the smallest.
  double prune = 0;
  bool force = false; ///< stores weights sparse whether or not that pays
  bool tune = false;  ///< decides by timing each layer, instead of by the cost model
  std::vector<std::string> keep = {}; ///< weights that are neither pruned nor stored sparse
  SparsityReport* report = nullptr;
};

/// Changes only the format of the weights of matrix products and convolutions, unless it prunes.
/// Weights that are sparse already are decided anew if `block`, `prune` or `tune` is given.
TENON_DECL Graph sparsify(const Graph& graph, const SparsifyOptions& options = {});

namespace detail {
template <int Level>
Graph sparsify_at(AtLevel<Level> level, const Graph& graph, const SparsifyOptions& options);
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/sparsify/sparsifier.ipp>
#include <tenon/sparsify/sparsify.ipp>
#endif
