// Which weights are parameters to be learned, and which are statistics, rates and constants.
#pragma once

#include <tenon/ir/note_table.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ir/weight_copies.hpp>
#include <tenon/ops/batch_norm_training.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::inline TENON_ABI::detail {

/// What `id` is a cast or a reshape of, or else itself.
constexpr NodeId behind_conversions(const Graph& graph, NodeId id) {
  while (graph[id].is(ops::cast) || graph[id].is(ops::reshape)) id = graph[id].operands[0];
  return id;
}

/// For each node, whether it is a floating-point weight that neither the notes nor its use show
/// to be something other than a parameter.
inline Vec<bool> find_learned(const Graph& graph) {
  const WeightNotes notes(graph.weight_notes());
  Vec<bool> is_learned = Vec<bool>::filled(graph.size(), false);
  for (const NodeId id : graph.params()) {
    is_learned[id] = is_floating(graph[id].dtype);
    for (const std::string_view kind : {note::buffer, note::constant, note::fixed})
      if (notes.has(kind, graph[id].name)) is_learned[id] = false;
  }
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].is(ops::batch_norm) || graph[id].is(ops::batch_norm_training))
      for (const NodeId statistic : graph[id].operands.from(3))
        is_learned[behind_conversions(graph, statistic)] = false;
  return is_learned;
}

/// For each node, whether it or anything upstream is marked.
inline Vec<bool> with_users(const Graph& graph, Vec<bool> is_marked) {
  for (NodeId id = 0; id < graph.size(); ++id)
    for (const NodeId operand : graph[id].operands)
      is_marked[id] = is_marked[id] || is_marked[operand];
  return is_marked;
}

/// For each node, whether it or anything downstream is marked.
inline Vec<bool> with_operands(const Graph& graph, Vec<bool> is_marked) {
  for (NodeId id = graph.size() - 1; id >= 0; --id)
    for (const NodeId operand : graph[id].operands)
      is_marked[operand] = is_marked[operand] || is_marked[id];
  return is_marked;
}

/// Gives the weights that a transformation computes the role of those that went into them.
class RoleHeritage {
public:
  explicit RoleHeritage(const Graph& graph)
      : is_learned_(with_users(graph, find_learned(graph))),
        is_state_(Vec<bool>::filled(graph.size(), false)), is_doubtful_(is_state_) {
    const WeightNotes notes(graph.weight_notes());
    for (const NodeId id : graph.params()) {
      is_state_[id] = !notes.has(note::constant, graph[id].name);
      is_doubtful_[id] = notes.has(note::doubtful, graph[id].name);
    }
    is_doubtful_ = with_users(graph, is_doubtful_);
    is_state_ = with_users(graph, is_state_);
  }

  /// `name` is the weight of `target` that stands for node `id`.
  void pass_on(NodeId id, Graph& target, std::string_view name) const {
    if (!is_learned_[id]) target.note_weight(is_state_[id] ? note::buffer : note::constant, name);
    if (is_doubtful_[id]) target.note_weight(note::doubtful, name);
  }

private:
  Vec<bool> is_learned_;
  Vec<bool> is_state_;
  Vec<bool> is_doubtful_;
};

} // namespace tenon::inline TENON_ABI::detail
