// Has a `Trainer` update the running statistics of imported batch norms.
#pragma once

#include <tenon/ir/print.hpp>
#include <tenon/rewrite/weight_roles.hpp>
#include <tenon/train/layers.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Whether a loop's or a branch's body, at any depth, has a batch norm in training mode.
inline bool hides_training_norm(const Graph& graph, const Node& node) {
  for (const Graph& body : graph.subgraphs(node))
    for (NodeId id = 0; id < body.size(); ++id)
      if (body[id].is(ops::batch_norm_training) || hides_training_norm(body, body[id])) return true;
  return false;
}

/// The weight that a batch norm's operand carries on, or `no_node`. A file may hand one call's
/// next statistics to another.
inline NodeId running_statistic(const Graph& graph, NodeId id) {
  id = behind_conversions(graph, id);
  while (graph[id].is(ops::result) && graph[graph[id].operands[0]].is(ops::batch_norm_training)) {
    const Index operand = 2 + graph[id].attributes.as<ops::Result>().index;
    id = behind_conversions(graph, graph[graph[id].operands[0]].operands[operand]);
  }
  return graph[id].is(ops::param) ? id : no_node;
}

/// The model with an update for each running statistic that has none. As in PyTorch, the variance
/// is the unbiased one, and a layer that is called twice updates twice.
inline Graph with_statistics_updated(const Graph& model) {
  Vec<Var> next = Vec<Var>::filled(model.size(), {});
  Graph graph = model.empty_like();
  Copier copier(model, graph);
  copier.copy_inputs();
  for (const NodeId id : model.params()) copier.copy(id);
  copier.for_each_needed([&](NodeId id) {
    const Node& node = model[id];
    if (hides_training_norm(model, node))
      fail(ErrorKind::unsupported, describe(node),
           " has a batch norm in training mode inside it, whose running "
           "statistics cannot be updated; export that layer in evaluation mode");
    if (!node.is(ops::batch_norm_training)) {
      copier.copy(id);
      return;
    }
    const Vec<Var> operands = copier.operands(id);
    copier.bind_results(id, node.op->expand(operands, node.attributes));
    const BatchMoments batch(operands[0]);
    const auto advance = [&](Index operand, Var now) {
      const NodeId weight = running_statistic(model, node.operands[operand]);
      if (weight == no_node) return;
      const Var before = next[weight].has_value() ? next[weight] : operands[operand];
      next[weight] = moving_average(cast(before, now.dtype()), now,
                                    1 - node.attributes.as<ops::BatchNormTraining>().momentum);
    };
    advance(3, batch.centre);
    advance(4, batch.unbiased_variance());
  });
  copier.copy_outputs();
  for (const NodeId id : updated_weights(model)) next[id] = {};
  for (const NodeId id : model.params())
    if (next[id].has_value())
      update(copier[id], reshape(cast(next[id], model[id].dtype), model[id].shape));
  return graph;
}

} // namespace tenon::inline TENON_ABI::detail
