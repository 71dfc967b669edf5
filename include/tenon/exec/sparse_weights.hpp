// Fits the weights that a file holds to a graph's sparse parameters.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ops/block_sparse.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct SparseParam {
  Text name;
  Ints shape;
};

/// They are found by their columns, as the values may have been scaled.
constexpr Vec<SparseParam> sparse_params(const Graph& graph) {
  Vec<SparseParam> found;
  const std::size_t suffix = columns_name("").view().size();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is(ops::block_sparse)) continue;
    const Node& columns = graph[graph[id].operands[1]];
    if (!columns.is(ops::param) || !columns.name.ends_with(columns_name("").view())) continue;
    const std::string_view name = columns.name.substr(0, columns.name.size() - suffix);
    const NodeId values = graph.find(name);
    if (values != no_node && graph[values].is(ops::param) && graph[values].rank() == 3)
      found.push_back({name, graph[id].shape});
  }
  return found;
}

/// Turns the entry `name`, dense or sparse, into the three arrays of a parameter whose values are
/// `wanted`. Values alone that fit are left as they are, to go with the pattern that it has.
TENON_DECL void fit_sparse_weight(Weights& weights, std::string_view name, IntSpan shape,
                                  IntSpan wanted);

} // namespace detail

/// `weights` as the graph's sparse parameters store them, for a `Session` or a `Trainer`. A `Model`
/// does this itself. Other entries stay as they are; a weight with more blocks than its parameter
/// has room for is an error.
///
///     graph.set_weights(sparse_weights(graph, load_weights("pruned.safetensors")));
inline Weights sparse_weights(const Graph& graph, Weights weights) {
  for (const auto& [name, shape] : detail::sparse_params(graph))
    detail::fit_sparse_weight(weights, name, shape, graph[graph.find(name)].shape);
  return weights;
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/sparse_weights.ipp>
#endif
