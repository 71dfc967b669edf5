// Decides which layers are sparse. Dense kernels want NHWC and sparse ones want NCHW, so
// a layer that differs from its neighbours pays for transposing what passes between them.
#pragma once

#include <algorithm>
#include <utility>

#include <tenon/sparsify/cost.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct LayerChoice {
  NodeId product = no_node;
  NodeId input = no_node;
  double dense = 0; ///< costs, in any one unit
  double sparse = 0;
  double input_copy = 0; ///< or what NCHW costs a layer that `takes_nchw`
  double output_copy = 0;
  bool takes_nchw = false; ///< it can work in its input's layout, and pass that on
  bool is_settled = false;
  bool is_sparse = false;
};

class LayoutChooser {
public:
  /// The layers that change must together save this share of their time, copies included. Like
  /// `margin` it is a policy and no measurement: `bench/pruning.py` shows whether any model loses.
  static constexpr double least_saving = 0.2;

  LayoutChooser(const Graph& graph, Vec<LayerChoice>& layers)
      : graph_(graph), layers_(layers), links_(Vec<Links>::filled(layers.size(), {})),
        layer_at_(Ints::filled(graph.size(), foreign)) {
    for (Index i = 0; i < layers.size(); ++i) layer_at_[layers[i].product] = i;
    LiveUses facts(graph);
    for (NodeId id = 0; id < graph.size(); ++id) trace_layout(id, facts);
    for (Index i = 0; i < layers.size(); ++i) {
      const Index writer = links_[i].writer = writer_for(i, layers[i].input);
      if (writer >= 0) note_reader(writer, i);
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
    double at_stake = 0;
    for (const LayerChoice& layer : layers_)
      at_stake += layer.is_sparse && !layer.is_settled ? layer.dense : 0;
    if (before - total() <= least_saving * at_stake) layers_ = unchanged;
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

  /// A layer's neighbours.
  struct Links {
    Index writer = foreign; ///< of its input
    Ints residuals;         ///< the writers of what is combined with its result
    Ints readers;
    bool hands_on = false; ///< whether a reader's cost includes any change of layout
  };

  static bool keeps_layout(const Node& node) {
    return node.op->function != Function::none || rules::is_rearrangement(*node.op) ||
           node.is(ops::layer_norm) || node.is(ops::rms_norm) || node.is(ops::batch_norm) ||
           (node.is(ops::conv) && node.attributes.as<ops::Conv>().groups == node.shape[1]);
  }

  /// An elementwise result lies as the last of its largest operands does. The others, such as
  /// residuals, must then be given that layout.
  void trace_layout(NodeId id, LiveUses& facts) {
    const Node& node = graph_[id];
    const auto rank_of = [&](NodeId operand) {
      return std::pair(product(with_symbols_as(graph_[operand].shape, usual_extent)), operand);
    };
    NodeId leader = no_node;
    for (const NodeId operand : keeps_layout(node) ? node.operands : IntSpan())
      if (!facts.is_fixed(operand) && (leader == no_node || rank_of(operand) > rank_of(leader)))
        leader = operand;
    origins_.push_back(leader == no_node ? id : origins_[leader]);
    const Index layer = leader == no_node ? foreign : layer_at_[origins_[id]];
    if (layer < 0) return;
    for (const NodeId operand : node.operands) {
      if (facts.is_fixed(operand) || graph_[operand].shape != node.shape) continue;
      const Index other = writer_for(layer, operand);
      if (other == layer) continue;
      links_[layer].residuals.push_back(other);
      if (other >= 0) note_reader(other, layer);
    }
  }

  Index writer_for(Index reader, NodeId value) const {
    const Node& origin = graph_[origins_[value]];
    const bool is_stem =
        origin.is(ops::conv) && graph_[origin.operands[0]].shape[1] <= most_stem_channels;
    const bool reads_nchw = graph_[layers_[reader].product].is(ops::conv);
    return reads_nchw && (origin.is(ops::input) || is_stem) ? either : layer_at_[origins_[value]];
  }

  void note_reader(Index writer, Index reader) {
    Links& links = links_[writer];
    if (!links.readers.contains(reader)) links.readers.push_back(reader);
    links.hands_on = links.hands_on || !layers_[reader].takes_nchw;
  }

  double cost(Index i) const {
    const LayerChoice& layer = layers_[i];
    const auto differs = [&](Index writer) {
      return writer != either && (writer >= 0 && layers_[writer].is_sparse) != layer.is_sparse;
    };
    const auto output_copies = std::ranges::count_if(links_[i].residuals, differs) +
                               (layer.is_sparse && !links_[i].hands_on ? 1 : 0);
    return (layer.is_sparse ? margin * layer.sparse : layer.dense) +
           (differs(links_[i].writer) ? layer.input_copy : 0) +
           static_cast<double>(output_copies) * layer.output_copy;
  }

  bool flip_if_cheaper(Index i) {
    const auto nearby = [&] {
      double sum = cost(i);
      for (const Index reader : links_[i].readers) sum += cost(reader);
      return sum;
    };
    const double before = nearby();
    layers_[i].is_sparse = !layers_[i].is_sparse;
    constexpr double rounding = 1e-9; // so that a tie cannot flip back and forth
    if (nearby() < before * (1 - rounding)) return true;
    layers_[i].is_sparse = !layers_[i].is_sparse;
    return false;
  }

  const Graph& graph_;
  Vec<LayerChoice>& layers_;
  Vec<Links> links_;
  Ints layer_at_;
  Ints origins_; ///< for each node, the one that decides its layout
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
