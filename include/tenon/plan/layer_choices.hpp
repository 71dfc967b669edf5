// Finds the choice of kernel that a graph's pins or its tuning have for a node.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/plan/pin.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// What a tuning calls a layer: `conv float32 [1,8,9,9] [16,8,3,3] -> [1,16,7,7]`. Names change as
/// a graph is optimised or emitted, and a choice that won at one size says nothing of another, so
/// this has the sizes and no name. A product with a sparse weight has one signature, whichever
/// kernel gets it.
constexpr Text layer_signature(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool has_sparse_weight =
      (node.is(ops::conv) || node.is(ops::matmul)) && is_sparse(graph, node.operands[1]);
  Text text(has_sparse_weight ? "sparse_" : "", node.op->name, ' ',
            name_of(node.operands.empty() ? node.dtype : graph[node.operands[0]].dtype));
  const auto add_shape = [&](NodeId value) {
    text += " [";
    for (Index axis = 0; axis < graph[value].rank(); ++axis) {
      if (axis != 0) text += ',';
      text += graph[value].shape[axis];
    }
    text += ']';
  };
  if (!node.operands.empty()) add_shape(node.operands[0]);
  if (has_sparse_weight) add_shape(graph[behind_transpose(graph, node.operands[1])].operands[0]);
  else if (node.operands.size() > 1) add_shape(node.operands[1]);
  text += " ->";
  add_shape(id);
  return text;
}

class LayerChoices {
public:
  /// Raises an `Error` if the metadata is damaged.
  constexpr explicit LayerChoices(const Graph& graph) : graph_(graph) {
    for (const Graph::Property& property : graph.metadata) {
      const std::string_view key = property.key;
      if (key == pins_key) read(property, pins_);
      else if (key.starts_with(followed_key_start) &&
               key.substr(followed_key_start.size()) == simd::instruction_set)
        read(property, tuned_);
    }
  }

  constexpr bool empty() const { return pins_.empty() && tuned_.empty(); }

  /// The node's last pin, or failing that its tuning.
  constexpr KernelChoice of(NodeId id) const {
    if (empty()) return {};
    const Node& node = graph_[id];
    Index pinned = last_of(pins_, node.name);
    if (!pins_.empty() && node.operands.size() > 1 && has_weight(node))
      pinned = greater_of(pinned, last_pin_behind(node.operands[1]));
    if (pinned >= 0) return pins_[pinned].choice;
    const Index tuned = tuned_.empty() ? -1 : last_of(tuned_, layer_signature(graph_, id));
    return tuned >= 0 ? tuned_[tuned].choice : KernelChoice{};
  }

private:
  struct Entry {
    Hash layer = 0;
    KernelChoice choice = {};
  };

  static constexpr void read(const Graph::Property& property, Vec<Entry>& entries) {
    entries.clear();
    for_each_choice(property.value, property.key,
                    [&](std::string_view layer, const KernelChoice& choice) {
                      entries.push_back({hash_text(layer), choice});
                    });
  }

  static constexpr Index last_of(Span<Entry> entries, std::string_view layer) {
    const Hash hash = hash_text(layer);
    Index position = entries.size() - 1;
    while (position >= 0 && entries[position].layer != hash) --position;
    return position;
  }

  /// Any kind of product or convolution.
  static constexpr bool has_weight(const Node& node) {
    const std::string_view op = node.op->name;
    return op.ends_with("conv") || op.ends_with("matmul") || node.is(ops::conv_transpose);
  }

  /// `optimize` names what it makes of a weight by adding ".folded", and perhaps a number.
  constexpr Index last_pin_of_weight(std::string_view name) const {
    std::size_t stem = 0;
    while (stem < name.size() && !name.substr(stem).starts_with(".folded")) ++stem;
    return greater_of(last_of(pins_, name), last_of(pins_, name.substr(0, stem)));
  }

  /// Rewrites scale, turn and join weights, so a pinned one may lie a few nodes behind the operand.
  constexpr Index last_pin_behind(NodeId operand) const {
    constexpr Index most_nodes = 32; // keeps planning linear in the size of the graph
    Ints nodes{operand};
    Index last = -1;
    for (Index i = 0; i < lesser(nodes.size(), most_nodes); ++i) {
      const Node& node = graph_[nodes[i]];
      if (node.is(ops::input) || has_weight(node)) return -1; // it is no weight
      if (node.is(ops::param)) last = greater_of(last, last_pin_of_weight(node.name));
      nodes.append(node.operands.first(lesser(node.operands.size(), most_nodes)));
    }
    return last;
  }

  const Graph& graph_;
  Vec<Entry> pins_;
  Vec<Entry> tuned_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
