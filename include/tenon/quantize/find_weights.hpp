// Finds the weights that are worth quantising, and the axes that their layers sum over.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include <tenon/ir/note_table.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/declared.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail::quantizing {

/// A run of axes, from `first` to just before `last`. Elements that differ only there meet in one
/// sum, or are one row of a table, and so can share a scale.
struct SummedAxes {
  Index first = 0;
  Index last = 0;

  bool operator==(const SummedAxes&) const = default;
};

/// An operand of a layer, which is a weight or a view of one.
struct WeightUse {
  NodeId layer = no_node;
  Index operand = 0;
};

struct FoundWeight {
  SummedAxes summed; ///< in its first use
  /// Those outside subgraphs that sum over the same axes.
  std::vector<WeightUse> uses = {};
};

/// A recurrent layer picks each direction's weights by a literal index.
inline bool is_fixed_view(const Graph& graph, const Node& node) {
  return is_view(node) || (node.is(ops::gather) && graph[node.operands[1]].is(ops::literal));
}

/// The summed axes of that operand, if a weight there would be a layer's.
inline std::optional<SummedAxes> summed_axes(const Graph& graph, const Node& node, Index operand) {
  const Index rank = graph[node.operands[operand]].rank();
  const SummedAxes last{rank - 1, rank};
  if (node.is(ops::matmul)) return operand == 0 ? last : SummedAxes{rank - 2, rank - 1};
  if (node.is(ops::conv) && operand == 1) return SummedAxes{1, rank};
  if (node.is(ops::conv_transpose) && operand == 1) return SummedAxes{0, 1};
  const bool is_recurrent =
      node.is(ops::rnn) || node.is(ops::gru) || node.is(ops::lstm) || node.is(ops::onnx_recurrent);
  if (is_recurrent && (operand == 1 || operand == 2)) return last;
  const bool is_look_up = node.is(ops::gather) && operand == 0 && rank == 2 &&
                          node.attributes.as<ops::Axis>().axis == 0 && !is_fixed_view(graph, node);
  return is_look_up ? std::optional(last) : std::nullopt;
}

/// The axes of a view's operand that become `summed`. Any choice gives a right model, and this one
/// gives the most exact; where the view mixes axes, it is the last.
inline SummedAxes before_view(const Node& view, const Node& source, SummedAxes summed) {
  const Index rank = source.rank();
  const bool is_single = summed.last == summed.first + 1;
  if (view.is(ops::transpose) && is_single) {
    const Index axis = view.attributes.as<ops::Transpose>().order[summed.first];
    return {axis, axis + 1};
  }
  if (rank == 0) return {};
  if (!is_single && rank > 1 && source.shape[0] == view.shape[0]) return {1, rank};
  const Index aligned = summed.first + rank - view.rank();
  if (is_single && aligned >= 0 && source.shape[aligned] == view.shape[summed.first])
    return {aligned, aligned + 1};
  return {rank - 1, rank};
}

class WeightFinder {
public:
  explicit WeightFinder(const Graph& graph) : main_(graph), notes_(graph.weight_notes()) {
    Ints own = Ints::filled(graph.size(), no_node);
    for (const NodeId id : graph.params()) own[id] = id;
    search(graph, own);
  }

  std::map<NodeId, FoundWeight> weights;

private:
  /// `params` gives the main graph's weight that each node is, if any.
  void search(const Graph& graph, IntSpan params) {
    const Ints uses = count_uses(graph);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (uses[id] == 0) continue;
      const Node& node = graph[id];
      for (Index i = 0; i < node.operands.size(); ++i)
        if (const auto summed = summed_axes(graph, node, i)) trace(graph, params, {id, i}, *summed);
      // What a subgraph takes from outside comes last, among its inputs and the node's operands.
      for (const Graph& body : graph.subgraphs(node)) {
        Ints inner = Ints::filled(body.size(), no_node);
        for (Index back = 1; back <= lesser(body.inputs().size(), node.operands.size()); ++back)
          inner[body.inputs()[body.inputs().size() - back]] =
              params[node.operands[node.operands.size() - back]];
        search(body, inner);
      }
    }
  }

  void trace(const Graph& graph, IntSpan params, WeightUse use, SummedAxes summed) {
    NodeId id = graph[use.layer].operands[use.operand];
    for (; is_fixed_view(graph, graph[id]); id = graph[id].operands[0])
      summed = before_view(graph[id], graph[graph[id].operands[0]], summed);
    if (params[id] == no_node) return;
    const Node& weight = main_[params[id]];
    if (!is_floating(weight.dtype) || weight.rank() < 2 || weight.size() == 0) return;
    // A table that was not learnt holds such things as angles or coordinates, which must be exact.
    if (graph[use.layer].is(ops::gather) && notes_.has(note::buffer, weight.name)) return;
    FoundWeight& found = weights.try_emplace(params[id], FoundWeight{summed}).first->second;
    if (&graph == &main_ && found.summed == summed) found.uses.push_back(use);
  }

  const Graph& main_;
  WeightNotes notes_;
};

} // namespace tenon::inline TENON_ABI::detail::quantizing
