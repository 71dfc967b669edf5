#pragma once

#include <optional>

#include <tenon/rewrite/sparsity/blocks.hpp>
#include <tenon/rewrite/sparsity/pass.hpp>
#include <tenon/rewrite/sparsity/weights.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The shape of block in which `weight` takes the fewest bytes, if those are few enough.
inline std::optional<BlockShape> most_compact_block(const Array& weight) {
  // In float32, that takes 74% of zeros in blocks of 4x1, or 84% scattered.
  constexpr Index least_shrinkage = 3;
  std::optional<BlockShape> best;
  Index fewest = weight.bytes() / least_shrinkage;
  for (const BlockShape block : candidate_blocks) {
    constexpr auto index_bytes = static_cast<Index>(sizeof(BlockIndex));
    const Index bytes = count_stored_blocks(weight, block) *
                            (block.size() * size_of(weight.dtype()) + index_bytes) +
                        (BlockGrid::of(weight.shape(), block).rows() + 1) * index_bytes;
    if (bytes >= fewest) continue;
    best = block;
    fewest = bytes;
  }
  return best;
}

TENON_DECL Graph store_zeros_sparse(const Graph& graph, const RewriteOptions& options) {
  const LayerWeights weights(graph);
  const Graph& opened = weights.opened();
  Vec<bool> lacks_value = Vec<bool>::filled(opened.size(), false);
  for (const NodeId id : opened.params())
    lacks_value[id] = !opened.value_of(opened[id]).has_value();
  lacks_value = with_users(opened, lacks_value);

  Vec<WeightedLayer> chosen;
  Vec<SparseArray> values;
  for (const WeightedLayer& layer : weights.layers()) {
    if (lacks_value[layer.source()] || opened[layer.source()].is_sparse() ||
        !why_never_sparse(opened, layer).empty() || !is_usually_pruned(opened, layer))
      continue;
    Array weight;
    // A weight that cannot be computed is left to fail when, and if, it is needed.
    if (!is_accepted([&] { weight = weight_of(opened, layer); })) continue;
    if (const std::optional<BlockShape> block = most_compact_block(weight)) {
      chosen.push_back(layer);
      values.push_back(SparseArray::from_dense(weight, *block));
    }
  }
  return weights.stored_sparse(chosen, values, options);
}

} // namespace tenon::inline TENON_ABI::detail
