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
inline void fit_sparse_weight(Weights& weights, std::string_view name, IntSpan shape,
                              IntSpan wanted) {
  const auto values = weights.find(name);
  if (values == weights.end()) return;
  const std::string columns = join(columns_name(name));
  const std::string row_starts = join(row_starts_name(name));
  const bool has_pattern = weights.contains(columns) && weights.contains(row_starts);
  const Array& given = values->second;
  if (!has_pattern && given.shape() == wanted && given.shape() != shape) return;

  const BlockShape block{wanted[1], wanted[2]};
  const auto fitted = [&] {
    if (!has_pattern && given.shape() != shape)
      fail(ErrorKind::bad_input, "it is ", describe(given.shape()), ", but the model needs ",
           describe(shape));
    const SparseArray sparse =
        has_pattern ? SparseArray{shape, given, weights[columns], weights[row_starts]}
                    : SparseArray::from_dense(given, block);
    if (checked_pattern(sparse).grid.block != block)
      fail(ErrorKind::bad_input, "its blocks are not ", block.rows, 'x', block.columns);
    return sparse.with_capacity(wanted[0]);
  };
  const SparseArray sparse = with_context([&] { return join("weight '", name, "'"); }, fitted);
  values->second = sparse.values;
  weights[columns] = sparse.columns;
  weights[row_starts] = sparse.row_starts;
}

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
