// Finds the products that have a weight, and the views through which they read it.
#pragma once

#include <tenon/rewrite/rules/queries.hpp>
#include <tenon/rewrite/sparsity/convolutions.hpp>
#include <tenon/rewrite/subgraph_operands.hpp>

namespace tenon::inline TENON_ABI::detail {

struct WeightedLayer {
  NodeId product = no_node;
  Index side = 1; ///< which operand the weight is
  /// That operand, and what it is a reshape or a transpose of, back to the weight as it is stored.
  Ints views;
  /// Whether the operand is [inputs, outputs], as it is on the right of a matrix product.
  bool is_transposed = false;

  constexpr NodeId operand() const { return views[0]; }
  constexpr NodeId source() const { return views.back(); }
};

/// The graph, followed by one execution of each body of its loops and branches, which shows the
/// products in those with the weights that they are given.
constexpr Graph with_bodies_opened(const Graph& closed) {
  Graph graph = closed;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node node = graph[id];
    if (!is_loop_or_branch(*node.op)) continue;
    const Vec<Graph> bodies = graph.subgraphs(node);
    for (const Graph& body : bodies) {
      if (!body.params().empty()) continue;
      Vec<Var> inputs;
      for (const NodeId input : body.inputs()) {
        const Index operand = inputs.size() + 1;
        const Text name = made_up_name(graph, graph.size());
        if (operand >= first_invariant_operand(node))
          inputs.push_back({graph, node.operands[operand]});
        else inputs.push_back(graph.input(name, body[input].dtype, body[input].shape));
      }
      const auto open = [&] {
        for (const Var result : inline_graph(graph, body, inputs)) graph.output("", result);
      };
      // An imported body may not suit these operands, and may never run.
      if (std::is_constant_evaluated()) open();
      else is_accepted(open);
    }
  }
  return graph;
}

/// The node, and what it is a reshape or a transpose of, as far back as that goes.
constexpr Ints views_behind(const Graph& graph, NodeId id) {
  Ints views{id};
  while (rules::is_rearrangement(*graph[views.back()].op) &&
         graph[graph[views.back()].operands[0]].is_static())
    views.push_back(graph[views.back()].operands[0]);
  return views;
}

/// The layers whose weights are among the first `count` nodes. A weight that several products read
/// is listed with the first.
constexpr Vec<WeightedLayer> find_layers(const Graph& graph, Index count) {
  Vec<WeightedLayer> layers;
  const Ints uses = count_uses(graph);
  LiveUses facts(graph);
  Vec<bool> is_listed = Vec<bool>::filled(graph.size(), false);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 || !rules::is_product(*node.op) || facts.is_fixed(id)) continue;
    const Index side = node.is(ops::matmul) && facts.is_fixed(node.operands[0]) ? 0 : 1;
    if (!facts.is_fixed(node.operands[side]) || graph[node.operands[side]].size() <= 0) continue;
    const Ints views = views_behind(graph, node.operands[side]);
    if (views.back() >= count || is_listed[views.back()]) continue;
    is_listed[views.back()] = true;
    layers.push_back({id, side, views, node.is(ops::matmul) && side == 1});
  }
  return layers;
}

/// Why the layer's weight cannot be stored sparse; empty if it can.
constexpr std::string_view why_never_sparse(const Graph& graph, const WeightedLayer& layer) {
  const Node& node = graph[layer.product];
  if (!is_floating(node.dtype)) return "it is not floating-point";
  if (node.is(ops::conv_transpose)) return "transposed convolutions have no sparse form";
  if (node.is(ops::matmul) && graph[layer.operand()].rank() != 2)
    return "it is a batch of matrices";
  return {};
}

constexpr bool is_usually_pruned(const Graph& graph, const WeightedLayer& layer) {
  const Node& node = graph[layer.product];
  return !node.is(ops::conv) || is_matrix_like(graph, node);
}

/// Whether the stored weight is laid out as a sparse one is, [outputs, inputs, window...].
constexpr bool is_stored_as_read(const Graph& graph, const WeightedLayer& layer) {
  if (!layer.is_transposed) return layer.views.size() == 1;
  return layer.views.size() == 2 && behind_transpose(graph, layer.operand()) == layer.source();
}

constexpr Var untransposed(Var value, IntSpan order) {
  const Ints inverse = inverse_permutation(order);
  if (!value->is(ops::transpose)) return transpose(value, inverse);
  return transpose(value.operand(0),
                   permuted(value->attributes.as<ops::Transpose>().order, inverse));
}

/// `weight`, which is [outputs, inputs, window...], as the layer's product reads it.
constexpr Var as_operand(const WeightedLayer& layer, Var weight) {
  return layer.is_transposed ? transpose(weight) : weight;
}

/// `image`, which stands for the first of `views` in `graph`, laid out as the last is.
constexpr Var undo_views(const Graph& graph, IntSpan views, Var image) {
  for (const NodeId id : views.first(views.size() - 1)) {
    const Node view = graph[id];
    if (view.is(ops::transpose))
      image = untransposed(image, view.attributes.as<ops::Transpose>().order);
    else image = reshape(image, graph[view.operands[0]].shape);
  }
  return image;
}

/// A copy of the graph, in which `replace(target, i)` stands for the stored weight of `layers[i]`.
template <class Replace>
constexpr Graph with_sources(const Graph& graph, Span<WeightedLayer> layers,
                             const Replace& replace) {
  Ints layer_at = Ints::filled(graph.size(), -1);
  for (Index i = 0; i < layers.size(); ++i) layer_at[layers[i].source()] = i;
  return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    if (layer_at[id] < 0) copier.copy(id);
    else copier.bind(id, replace(copier.target, layer_at[id]));
  }));
}

/// The weight that a sparse node's values come from.
constexpr std::string_view name_of_weight(const Graph& graph, NodeId id) {
  const std::string_view origin = graph[id].name;
  while (!graph[id].operands.empty()) id = graph[id].operands[0];
  return graph[id].is(ops::param) ? graph[id].name : origin;
}

/// What reports and `SparsifyOptions::keep` call the layer.
constexpr Text name_of_layer(const Graph& graph, const WeightedLayer& layer) {
  const std::string_view name = name_of_weight(graph, layer.source());
  if (name.empty()) return {graph[layer.product].name, ".weight"};
  return name;
}

} // namespace tenon::inline TENON_ABI::detail
