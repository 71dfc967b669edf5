// The pass `sparsify`. Like every pass it means the same on any target, so it goes by what a weight
// stores. `tenon::sparsify` chooses by what the kernels would take, and uses the same rules.
#pragma once

#include <tenon/rewrite/sparsity/rules.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Each input that is loaded serves four outputs, which is the most that pruning usually affords.
inline constexpr BlockShape usual_block{4, 1};

/// Whether the layer's weight is a parameter without a value that the product reads as it is, or
/// transposed. Such a weight can become a sparse parameter that loads the same dense array.
constexpr bool awaits_value(const Graph& graph, const WeightedLayer& layer) {
  const Node& weight = graph[layer.source()];
  if (!weight.is(ops::param) || graph.value_of(weight).has_value()) return false;
  if (graph.find(columns_name(weight.name)) != no_node ||
      graph.find(row_starts_name(weight.name)) != no_node)
    return false;
  return layer.views.size() == 1 ||
         (layer.views.size() == 2 && behind_transpose(graph, layer.operand()) == layer.source());
}

/// Declares sparse the weights that have no value yet and that `is_chosen(opened, layer)`. Each
/// keeps its name and its shape, has room for every block, and gets its pattern at load.
template <class Choose>
constexpr Graph declare_weights_sparse(const Graph& graph, BlockShape block,
                                       const RewriteOptions& options, const Choose& is_chosen) {
  const Graph opened = with_bodies_opened(graph);
  Vec<WeightedLayer> chosen;
  for (const WeightedLayer& layer : find_layers(opened, graph.size()))
    if (awaits_value(opened, layer) && why_never_sparse(opened, layer).empty() &&
        is_chosen(opened, layer))
      chosen.push_back(layer);
  const auto declare_operand = [&](Graph& target, Index i) {
    const Node& weight = graph[chosen[i].source()];
    // Blocks are outputs by inputs, and a weight on the right of `matmul` is inputs by outputs.
    BlockShape stored = block;
    if (!is_stored_as_read(opened, chosen[i])) stored = {block.columns, block.rows};
    const BlockGrid grid = BlockGrid::of(weight.shape, stored);
    const Var sparse = declare_sparse(weight.name, weight.dtype, weight.shape, stored,
                                      grid.rows() * grid.columns(),
                                      [&](std::string_view part, DType dtype, IntSpan shape) {
                                        return target.param(part, dtype, shape);
                                      });
    return chosen[i].views.size() == 1 ? sparse : transpose(sparse);
  };
  return store_sparse(graph, opened, chosen, declare_operand, options);
}

/// Stores sparse the weights whose values are mostly zeros.
TENON_DECL Graph store_zeros_sparse(const Graph& graph, const RewriteOptions& options);

constexpr Graph sparsify_by_storage(const Graph& graph, const RewriteOptions& options) {
  if (!allows_sparse_weights(options)) return without_dead_code(graph);
  Graph result = declare_weights_sparse(graph, usual_block, options, is_usually_pruned);
  if (!std::is_constant_evaluated() && options.may_read_weights)
    result = store_zeros_sparse(result, options);
  return result;
}

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/rewrite/sparsity/pass.ipp>
#endif
