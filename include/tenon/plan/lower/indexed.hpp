// Gathers and scatters differ only in the strides that they give one kernel.
#pragma once

#include <tenon/kernels/movement/indexed_spec.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct GatherStep {
  using Spec = IndexedSpec;
  static constexpr std::string_view name = "gather";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct ScatterStep {
  using Spec = IndexedSpec;
  static constexpr std::string_view name = "scatter";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// The indices' axes stand in for the data's `axis`.
constexpr void index_slices(Indexing& indexing, const Placed& data, const Placed& indices,
                            Index axis) {
  const IntSpan strides = data.strides;
  indexing.axes = {{data.shape[axis], strides[axis]}};
  indexing.data_strides = concatenated(
      concatenated(strides.first(axis), Ints::filled(indices.rank(), 0)), strides.from(axis + 1));
  indexing.index_strides = concatenated(Ints::filled(axis, 0), indices.strides);
}

constexpr void index_elements(Indexing& indexing, const Placed& data, const Placed& indices,
                              Index axis) {
  indexing.axes = {{data.shape[axis], data.strides[axis]}};
  indexing.data_strides = data.strides;
  indexing.data_strides[axis] = 0;
  indexing.index_strides = indices.strides;
}

constexpr void index_by_tuples(Indexing& indexing, const Placed& data, const Placed& indices,
                               Index batch_axes) {
  const Index end = batch_axes + indices.shape.back();
  for (Index axis = batch_axes; axis < end; ++axis)
    indexing.axes.push_back({data.shape[axis], data.strides[axis]});
  indexing.data_strides = data.strides.span().first(batch_axes);
  indexing.data_strides.resize(indices.rank() - 1);
  indexing.data_strides.append(data.strides.span().from(end));
  indexing.index_strides = indices.strides.span().first(indices.rank() - 1);
  indexing.tuple_stride = indices.strides.back();
}

constexpr Indexing indexing_of(const Node& node, const Placed& data, const Placed& indices,
                               const Placed& values) {
  Indexing indexing;
  indexing.shape = values.shape;
  indexing.value_strides = values.strides;
  indexing.type = data.dtype;
  indexing.index_type = indices.dtype;
  if (node.is(ops::gather))
    index_slices(indexing, data, indices, node.attributes.as<ops::Axis>().axis);
  else if (node.is(ops::gather_nd))
    index_by_tuples(indexing, data, indices, node.attributes.as<ops::GatherNd>().batch_axes);
  else if (node.is(ops::scatter_nd)) index_by_tuples(indexing, data, indices, 0);
  else index_elements(indexing, data, indices, node.attributes.as<ops::Axis>().axis);
  indexing.index_strides.resize(values.rank());
  return indexing;
}

constexpr bool suits_indexed_kernel(const Graph& graph, const Node& node, const Node& values) {
  const DType index_type = graph[node.operands[1]].dtype;
  return (index_type == DType::i32 || index_type == DType::i64) &&
         values.rank() <= max_indexed_axes && graph[node.operands[0]].rank() <= max_indexed_axes;
}

constexpr bool accepts_gather(const Graph& graph, const Node& node) {
  return (node.is(ops::gather) || node.is(ops::gather_elements) || node.is(ops::gather_nd)) &&
         suits_indexed_kernel(graph, node, node);
}

/// Picking one known slice is a view.
constexpr bool bind_known_slice(Planner& planner, NodeId id, const Placed& data) {
  const Node& node = planner.graph[id];
  const Node& indices = planner.graph[node.operands[1]];
  if (!node.is(ops::gather) || indices.size() != 1 || !indices.has_integers()) return false;
  const Index axis = node.attributes.as<ops::Axis>().axis;
  const Index index = indices.traced[0];
  if (index < -data.shape[axis] || index >= data.shape[axis]) return false;
  Placed view = data.sliced(axis, index < 0 ? index + data.shape[axis] : index, 1);
  view.strides.erase(axis);
  while (view.strides.size() < node.rank()) view.strides.insert(axis, 1);
  view.shape = node.shape;
  planner.bind(id, view);
  return true;
}

constexpr void lower_gather(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed data = planner.value(node.operands[0]);
  if (bind_known_slice(planner, id, data)) return;
  const Placed indices = planner.value(node.operands[1]);
  // Resizing picks along each spatial axis, and should keep the layout.
  Ints order = row_major(node.rank());
  if (node.is(ops::gather) && indices.rank() == 1) order = order_like(data, node.shape);
  const Placed values = planner.allocate(id, order, Fit::any);
  planner.emit<GatherStep>(
      indexed_spec(indexing_of(node, data, indices, values), values.strides), {data, indices},
      {values}, {.untouched_bytes = greater_of<Index>(data.bytes() - values.bytes(), 0)});
}

constexpr Function combining_function(const Node& scatter) {
  constexpr Function functions[] = {Function::none, Function::add, Function::mul, Function::min,
                                    Function::max};
  return functions[static_cast<int>(combine_of(scatter))];
}

constexpr bool accepts_scatter(const Graph& graph, const Node& node) {
  if (!node.is(ops::scatter_elements) && !node.is(ops::scatter_nd)) return false;
  const bool can_combine = size_of(node.dtype) >= 4 && !is_unsigned(node.dtype);
  return (can_combine || combining_function(node) == Function::none) &&
         suits_indexed_kernel(graph, node, graph[node.operands[2]]);
}

constexpr void lower_scatter(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed data = planner.value(node.operands[0]);
  const Placed indices = planner.value(node.operands[1]);
  const Placed updates = planner.value(node.operands[2]);
  // A gather's gradient adds whole slices to zeros, and should keep the layout of those slices.
  const bool follows_updates = node.is(ops::scatter_nd) && indices.rank() == 2 &&
                               updates.rank() == node.rank() && data.bytes() == size_of(data.dtype);
  Ints order = row_major(updates.rank());
  if (follows_updates) order = order_like(updates, updates.shape);
  const Placed result =
      planner.allocate(id, order_like(follows_updates ? updates : data, node.shape), Fit::any);
  // The copy does nothing if the result can take over the data's memory.
  if (data.storage != result.storage || data.offset != result.offset)
    planner.emit<CopyStep>(
        copy_spec(size_of(node.dtype), node.shape, data.strides, result.strides), {data}, {result},
        {.overwrites = same_strides(node.shape, data.strides, result.strides) ? 0 : -1});
  Indexing indexing = indexing_of(node, result, indices, updates);
  indexing.combine = combining_function(node);
  planner.emit<ScatterStep>(
      indexed_spec(indexing, strides_in_order(updates.shape, order)), {indices, updates}, {result},
      {.flops = indexing.combine == Function::none ? 0 : updates.size(),
       .untouched_bytes = greater_of<Index>(result.bytes() - updates.bytes(), 0)});
}

inline constexpr Lowering gather_lowering{accepts_gather, lower_gather};
inline constexpr Lowering scatter_lowering{accepts_scatter, lower_scatter};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
