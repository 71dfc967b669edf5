// Decides which layers are sparse. Dense kernels want channels last and sparse ones want planes, so
// a layer that differs from its neighbours pays for transposing what passes between them.
#pragma once

#include <algorithm>

#include <tenon/rewrite/sparsity/layers.hpp>

namespace tenon::inline TENON_ISA::detail {

struct LayerChoice {
  NodeId product = no_node;
  NodeId input = no_node;
  double dense = 0; ///< costs, in any one unit
  double sparse = 0;
  double input_copy = 0; ///< or what planes cost a layer that `takes_planes`
  double output_copy = 0;
  bool takes_planes = false; ///< it can work in its input's layout, and pass that on
  bool is_settled = false;
  bool is_sparse = false;
};

class LayoutChooser {
public:
  LayoutChooser(const Graph& graph, Vec<LayerChoice>& layers)
      : graph_(graph), layers_(layers), readers_(Vec<Ints>::filled(layers.size(), {})) {
    Ints layer_at = Ints::filled(graph.size(), foreign);
    for (Index i = 0; i < layers.size(); ++i) layer_at[layers[i].product] = i;
    LiveUses facts(graph);
    for (Index i = 0; i < layers.size(); ++i) {
      writers_.push_back(find_writer(layers[i], layer_at, facts));
      if (writers_[i] >= 0) readers_[writers_[i]].push_back(i);
    }
  }

  /// Starts with all that can be sparse, and changes one layer at a time while that helps.
  void choose() {
    const double before = total();
    const Vec<LayerChoice> unchanged = layers_;
    for (LayerChoice& layer : layers_) layer.is_sparse = layer.is_sparse || !layer.is_settled;
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (Index i = 0; i < layers_.size(); ++i)
        if (!layers_[i].is_settled && flip_if_cheaper(i)) has_changed = true;
    }
    if (total() >= before) layers_ = unchanged;
  }

  double total() const {
    double sum = 0;
    for (Index i = 0; i < layers_.size(); ++i) sum += cost(i);
    return sum;
  }

private:
  static constexpr Index foreign = -1; ///< written as the dense kernels want it
  static constexpr Index either = -2;  ///< as easily had in one layout as in the other
  /// Costs are estimates, so a sparse layer must win by this much.
  static constexpr double margin = 1.1;

  static bool keeps_layout(const Node& node) {
    return node.op->function != Function::none || rules::is_rearrangement(*node.op) ||
           node.is(ops::layer_norm) || node.is(ops::rms_norm) || node.is(ops::batch_norm) ||
           (node.is(ops::conv) && node.attributes.integer(3) == node.shape[1]);
  }

  Index find_writer(const LayerChoice& layer, IntSpan layer_at, LiveUses& facts) const {
    const bool reads_planes = graph_[layer.product].is(ops::conv);
    for (NodeId id = layer.input;;) {
      const Node& node = graph_[id];
      const bool is_stem =
          node.is(ops::conv) && graph_[node.operands[0]].shape[1] <= most_stem_planes;
      if (reads_planes && (node.is(ops::input) || is_stem)) return either;
      if (!keeps_layout(node)) return layer_at[id];
      NodeId latest = no_node;
      for (const NodeId operand : node.operands)
        if (!facts.is_fixed(operand)) latest = greater_of(latest, operand);
      id = latest;
    }
  }

  double cost(Index i) const {
    const LayerChoice& layer = layers_[i];
    const bool gets_planes = writers_[i] >= 0 && layers_[writers_[i]].is_sparse;
    const bool copies_input = writers_[i] != either && gets_planes != layer.is_sparse;
    const bool hands_on = std::ranges::any_of(
        readers_[i], [&](Index reader) { return !layers_[reader].takes_planes; });
    return (layer.is_sparse ? margin * layer.sparse : layer.dense) +
           (copies_input ? layer.input_copy : 0) +
           (layer.is_sparse && !hands_on ? layer.output_copy : 0);
  }

  bool flip_if_cheaper(Index i) {
    const auto nearby = [&] {
      double sum = cost(i);
      for (const Index reader : readers_[i]) sum += cost(reader);
      return sum;
    };
    const double before = nearby();
    layers_[i].is_sparse = !layers_[i].is_sparse;
    if (nearby() < before * (1 - 1e-9)) return true;
    layers_[i].is_sparse = !layers_[i].is_sparse;
    return false;
  }

  const Graph& graph_;
  Vec<LayerChoice>& layers_;
  Ints writers_; ///< the layer whose result each one reads
  Vec<Ints> readers_;
};

} // namespace tenon::inline TENON_ISA::detail
