// Reads the values of layers' weights, and puts others in their place.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/rewrite/sparsity/rules.hpp>
#include <tenon/rewrite/weight_roles.hpp>

namespace tenon::inline TENON_ABI::detail {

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

/// The graph with those layers' sparse weights stored dense again.
inline Graph densified(const Graph& graph, Span<WeightedLayer> layers) {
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

/// The layers of a graph whose weights have values. The graph must outlive it.
class LayerWeights {
public:
  explicit LayerWeights(const Graph& graph)
      : given_(graph), opened_(with_bodies_opened(graph)),
        layers_(find_layers(opened_, graph.size())), heritage_(opened_) {}

  /// The graph that the layers' nodes are numbered in; see `with_bodies_opened`.
  const Graph& opened() const { return opened_; }
  Span<WeightedLayer> layers() const { return layers_; }

  Graph stored_dense() const { return densified(given_, layers_); }

  /// The graph with `values[i]`, laid out as `weight_of` has it, for the weight of `chosen[i]`.
  Graph stored_sparse(Span<WeightedLayer> chosen, Span<SparseArray> values,
                      const RewriteOptions& options = {}) const {
    const auto declare_operand = [&](Graph& target, Index i) {
      const std::string_view change = is_stored_as_read(opened_, chosen[i]) ? "" : ".rearranged";
      return as_operand(chosen[i],
                        sparse_param(target, claim_name(target, chosen[i], change), values[i]));
    };
    return store_sparse(given_, opened_, chosen, declare_operand, options);
  }

  /// The graph with `change(weight)` for each chosen weight, whose name gets `suffix`.
  template <class Change>
  Graph changed(Span<WeightedLayer> chosen, std::string_view suffix, const Change& change) const {
    return with_sources(given_, chosen, [&](Graph& target, Index i) {
      Graph scratch;
      const Var weight = scratch.param("w", change(weight_of(opened_, chosen[i])));
      const Var stored = undo_views(opened_, chosen[i].views, as_operand(chosen[i], weight));
      return target.param(claim_name(target, chosen[i], suffix),
                          value_of_fixed(scratch, stored.id()));
    });
  }

private:
  /// A weight keeps its name only while it is the same tensor; `change` says how else it differs.
  Text claim_name(Graph& target, const WeightedLayer& layer, std::string_view change) const {
    const Text before = name_of_layer(opened_, layer);
    Text name = before;
    if (!opened_[layer.source()].is(ops::param)) name += Text(".folded", layer.source());
    name += change;
    const auto is_taken = [&](std::string_view wanted) {
      return opened_.find(wanted) != no_node && opened_.find(wanted) != layer.source();
    };
    while (is_taken(name) || is_taken(columns_name(name)) || is_taken(row_starts_name(name)))
      name += '_';
    if (name.view() != before.view()) heritage_.pass_on(layer.source(), target, name);
    return name;
  }

  const Graph& given_;
  Graph opened_;
  Vec<WeightedLayer> layers_;
  RoleHeritage heritage_;
};

} // namespace tenon::inline TENON_ABI::detail
