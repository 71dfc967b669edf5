// Computes what depends on bound weights alone, and stores it as new weights, with new names.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/quantized.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/rewrite/rules/queries.hpp>
#include <tenon/rewrite/weight_roles.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A reshape, transpose or broadcast of a weight costs nothing when the model runs, so it stays a
/// node, and the weight keeps its shape.
class WeightFolder {
public:
  WeightFolder(const Graph& graph, Index max_growth)
      : graph_(graph), max_growth_(max_growth), uses_(count_uses(graph)),
        facts_(Vec<Facts>::filled(graph.size(), {})) {
    for (NodeId id = 0; id < graph.size(); ++id) classify(id);
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      if (!facts_[id].is_wanted) continue;
      for (const NodeId operand : graph[id].operands) facts_[operand].is_wanted = true;
    }
    for (NodeId id = 0; id < graph.size(); ++id)
      if (facts_[id].is_wanted) compute(id);
  }

  Index folded_count() const { return folded_count_; }

  Graph folded() {
    mark_kept();
    Graph result = graph_.empty_like();
    const WeightNotes notes(graph_.weight_notes());
    const RoleHeritage heritage(graph_);
    Copier copier(graph_, result);
    copier.copy_inputs();
    copier.for_each_needed([&](NodeId id) {
      if (!facts_[id].is_kept) return;
      if (facts_[id].is_folded) copier.bind(id, store(result, id, notes, heritage));
      else copier.copy(id);
    });
    copier.copy_outputs();
    note_partly_folded(result);
    return result;
  }

private:
  /// The reference loops would take seconds over a larger product.
  static constexpr Index most_multiplications = Index{1} << 25;

  struct Facts {
    bool is_computable = false;
    bool is_wanted = false;
    bool is_folded = false;
    bool is_kept = false;
    bool is_in_place = true; ///< whether each element stands where its `origin`'s did
    Index share = 0;         ///< the stored bytes that each use accounts for
    Index unread = 0;        ///< uses that may yet need the value
    NodeId origin = no_node; ///< the largest weight that went into it
    Array value;
  };

  static bool is_free(const Node& node) {
    return rules::is_rearrangement(*node.op) || node.is(ops::expand);
  }
  /// Such a node is the value of weights that a kernel reads as they are stored.
  static bool is_compressed(const Node& node) {
    return node.is(ops::block_sparse) || node.is(ops::dequantize) || node.is(ops::unpack_int4);
  }
  static Index bytes_of(const Node& node) { return node.size() * size_of(node.dtype); }

  bool is_quick(const Node& node) const {
    if (!rules::is_product(*node.op)) return true;
    const Node& weight = graph_[node.operands[1]];
    const Index depth = node.is(ops::matmul) ? weight.shape[weight.rank() - 2]
                                             : weight.size() / greater_of<Index>(node.shape[1], 1);
    return node.size() <= most_multiplications / greater_of<Index>(depth, 1);
  }

  void classify(NodeId id) {
    const Node& node = graph_[id];
    Facts& facts = facts_[id];
    facts.unread = uses_[id];
    if (uses_[id] == 0 || !node.is_static() || is_compressed(node) || node.is(ops::random)) return;
    if (node.op->kind == Op::Kind::leaf) {
      if (node.is(ops::param)) facts.origin = id;
      facts.is_computable =
          node.is(ops::literal) || (node.is(ops::param) && graph_.value_of(node).has_value());
      facts.share = bytes_of(node) / uses_[id];
      return;
    }
    Index replaced = 0;
    for (const NodeId source : node.operands) {
      const Facts& operand = facts_[source];
      if (!operand.is_computable) return;
      replaced += operand.share;
      if (operand.origin != no_node &&
          (facts.origin == no_node ||
           graph_[operand.origin].size() > graph_[facts.origin].size())) {
        facts.origin = operand.origin;
        facts.is_in_place = operand.is_in_place && bytes_of(node) == bytes_of(graph_[source]) &&
                            node.dtype == graph_[source].dtype &&
                            (rules::is_elementwise(*node.op) || node.is(ops::reshape));
      }
    }
    const bool fits = rules::is_rearrangement(*node.op) || bytes_of(node) - replaced <= max_growth_;
    facts.is_computable =
        fits && node.result_count == 1 && node.subgraph_count == 0 && is_quick(node);
    facts.is_wanted = facts.is_computable && !is_free(node);
    facts.share = lesser(replaced, bytes_of(node)) / uses_[id];
  }

  void compute(NodeId id) {
    const Node& node = graph_[id];
    Facts& facts = facts_[id];
    if (node.is(ops::param)) facts.value = graph_.value_of(node);
    if (node.is(ops::literal)) facts.value = literal_value(node);
    if (node.op->kind == Op::Kind::leaf) return;
    Vec<Array> operands;
    for (const NodeId operand : node.operands) {
      operands.push_back(facts_[operand].value);
      if (!operands.back().has_value()) return;
    }
    // A node that is refused is left to fail when, and if, it runs.
    if (!is_accepted([&] { facts.value = evaluate_node(graph_, node, operands)[0]; })) return;
    if (is_free(node)) return;
    facts.is_folded = true;
    ++folded_count_;
    for (const NodeId operand : node.operands) release(operand);
  }

  void release(NodeId id) {
    while (--facts_[id].unread == 0) {
      facts_[id].value = {};
      if (!is_free(graph_[id])) return;
      id = graph_[id].operands[0];
    }
  }

  void mark_kept() {
    for (const Graph::Output& output : graph_.outputs()) facts_[output.id].is_kept = true;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (!facts_[id].is_kept || facts_[id].is_folded) continue;
      for (const NodeId operand : graph_[id].operands) facts_[operand].is_kept = true;
    }
  }

  /// A weight that stays for some of its uses can no longer be replaced for the others.
  void note_partly_folded(Graph& result) const {
    Vec<bool> is_stored;
    for (const Facts& facts : facts_) is_stored.push_back(facts.is_kept && facts.is_folded);
    const Vec<bool> is_source = with_operands(graph_, is_stored);
    for (const NodeId id : graph_.params())
      if (is_source[id] && facts_[id].is_kept)
        result.note_weight(note::fixed, graph_[id].name, digest(graph_.value_of(graph_[id])));
  }

  Var store(Graph& result, NodeId id, const WeightNotes& notes,
            const RoleHeritage& heritage) const {
    const Facts& facts = facts_[id];
    if (facts.origin == no_node && facts.value.size() <= max_traced_size)
      return make_literal(result, facts.value);
    const Text stem =
        facts.origin == no_node ? Text("constant") : Text(graph_[facts.origin].name, ".folded");
    Text name = stem;
    for (Index number = result.params().size();
         result.find(name) != no_node || graph_.find(name) != no_node || notes.mentions(name);
         ++number)
      name = Text(stem, '.', number);
    heritage.pass_on(id, result, name);
    // A bias keeps its one axis, so that it is saved as its convolution's operand.
    const bool keeps_shape = facts.origin != no_node && facts.is_in_place;
    const IntSpan shape = keeps_shape ? graph_[facts.origin].shape : facts.value.shape();
    const Var weight = result.param(name, facts.value.reshaped(shape));
    return reshape(weight, facts.value.shape());
  }

  const Graph& graph_;
  Index max_growth_;
  Ints uses_;
  Vec<Facts> facts_;
  Index folded_count_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail
