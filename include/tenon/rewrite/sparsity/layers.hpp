// Finds the products that have a weight, and reads that weight.
#pragma once

#include <vector>

#include <tenon/eval/evaluate.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail {

struct WeightedLayer {
  NodeId product = no_node;
  Index side = 1; ///< which operand the weight is
  /// That operand, and what it is a reshape or a transpose of, back to the weight as it is stored.
  Ints views;
  /// Whether the operand is [inputs, outputs], as it is on the right of a matrix product.
  bool is_transposed = false;

  NodeId operand() const { return views[0]; }
  NodeId source() const { return views.back(); }
};

/// A weight that several products read is listed with the first.
inline std::vector<WeightedLayer> find_layers(const Graph& graph) {
  std::vector<WeightedLayer> layers;
  const Ints uses = count_uses(graph);
  LiveUses facts(graph);
  Vec<bool> is_listed = Vec<bool>::filled(graph.size(), false);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 || !rules::is_product(*node.op) || facts.is_fixed(id)) continue;
    const Index side = node.is(ops::matmul) && facts.is_fixed(node.operands[0]) ? 0 : 1;
    if (!facts.is_fixed(node.operands[side]) || graph[node.operands[side]].size() <= 0) continue;
    Ints views{node.operands[side]};
    while (rules::is_rearrangement(*graph[views.back()].op) &&
           graph[graph[views.back()].operands[0]].is_static())
      views.push_back(graph[views.back()].operands[0]);
    if (is_listed[views.back()]) continue;
    is_listed[views.back()] = true;
    layers.push_back({id, side, views, node.is(ops::matmul) && side == 1});
  }
  return layers;
}

/// The value of a node that depends on no input, or of its transpose.
inline Array value_of_fixed(const Graph& graph, NodeId id, bool transposed = false) {
  Vec<bool> is_needed = Vec<bool>::filled(id + 1, false);
  is_needed[id] = true;
  for (NodeId user = id; user >= 0; --user)
    for (const NodeId operand : is_needed[user] ? graph[user].operands : IntSpan())
      is_needed[operand] = true;
  Graph alone;
  Copier copier(graph, alone);
  for (NodeId needed = 0; needed <= id; ++needed)
    if (is_needed[needed] && !copier.has(needed)) copier.copy(needed);
  const bool cancels = transposed && behind_transpose(graph, id) != id;
  if (cancels) alone.output("", copier[graph[id].operands[0]]);
  else alone.output("", transposed ? transpose(copier[id]) : copier[id]);
  return evaluate(without_dead_code(alone), {})[0];
}

/// The layer's weight as [outputs, inputs, window...].
inline Array weight_of(const Graph& graph, const WeightedLayer& layer) {
  return value_of_fixed(graph, layer.operand(), layer.is_transposed);
}

inline Var untransposed(Var value, IntSpan order) {
  const Ints inverse = inverse_permutation(order);
  if (!value->is(ops::transpose)) return transpose(value, inverse);
  return transpose(value.operand(0),
                   permuted(value->attributes.as<ops::Transpose>().order, inverse));
}

/// `weight`, which is laid out as `weight_of` has it, as the layer's product reads it.
inline Var as_operand(const WeightedLayer& layer, Var weight) {
  return layer.is_transposed ? transpose(weight) : weight;
}

/// The same as it is stored in `graph`, behind the layer's views.
inline Var as_source(const Graph& graph, const WeightedLayer& layer, Var weight) {
  Var image = as_operand(layer, weight);
  for (const NodeId id : layer.views.span().first(layer.views.size() - 1)) {
    const Node& view = graph[id];
    if (view.is(ops::transpose))
      image = untransposed(image, view.attributes.as<ops::Transpose>().order);
    else image = reshape(image, graph[view.operands[0]].shape);
  }
  return image;
}

/// A copy of the graph, in which `replace(target, i)` stands for the stored weight of `layers[i]`.
template <class Replace>
Graph with_sources(const Graph& graph, const std::vector<WeightedLayer>& layers,
                   const Replace& replace) {
  Ints layer_at = Ints::filled(graph.size(), -1);
  for (Index i = 0; i < std::ssize(layers); ++i) layer_at[layers.begin()[i].source()] = i;
  return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    if (layer_at[id] < 0) copier.copy(id);
    else copier.bind(id, replace(copier.target, static_cast<std::size_t>(layer_at[id])));
  }));
}

/// The weight that a sparse node's values come from.
inline std::string_view name_of_weight(const Graph& graph, NodeId id) {
  const std::string_view origin = graph[id].name;
  while (!graph[id].operands.empty()) id = graph[id].operands[0];
  return graph[id].is(ops::param) ? graph[id].name : origin;
}

/// The graph with those layers' sparse weights stored dense again.
inline Graph densified(const Graph& graph, const std::vector<WeightedLayer>& layers) {
  const auto is_weight = [&](NodeId id) { return graph[id].is(ops::param); };
  Vec<bool> is_replaced = Vec<bool>::filled(graph.size(), false);
  Vec<bool> is_dropped = is_replaced;
  const Ints uses = count_uses(graph);
  for (const WeightedLayer& layer : layers) {
    if (!graph[layer.source()].is(ops::block_sparse)) continue;
    // The dense weight takes the name of the values, so nothing else may read those.
    Ints path{graph[layer.source()].operands[0]};
    while (uses[path.back()] == 1 && !graph[path.back()].operands.empty())
      path.push_back(graph[path.back()].operands[0]);
    if (!is_weight(path.back()) || uses[path.back()] != 1) continue;
    is_replaced[layer.source()] = true;
    for (const NodeId id : path) is_dropped[id] = true;
  }
  return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    if (is_replaced[id]) {
      // Values that were scaled on the way are another weight.
      Text name = name_of_weight(graph, id);
      if (!is_weight(graph[id].operands[0]))
        while (graph.find(name) != no_node) name += ".folded";
      copier.bind(id, copier.target.param(name, value_of_fixed(graph, id)));
    } else if (!is_dropped[id]) {
      copier.copy(id);
    }
  }));
}

} // namespace tenon::inline TENON_ABI::detail
