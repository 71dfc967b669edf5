#pragma once

#include <algorithm>
#include <set>
#include <utility>

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/stages.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/jumps.hpp>

namespace tenon::inline TENON_ABI::detail {

class StageCutter {
public:
  StageCutter(const Graph& graph, bool is_subgraph, bool ends_in_jump)
      : graph_(graph), is_subgraph_(is_subgraph), ends_in_jump_(ends_in_jump),
        uses_(count_uses(graph)), facts_(Vec<Facts>::filled(graph.size(), {})) {
    for (NodeId id = 0; id < graph.size(); ++id) classify(id);
  }

  /// Goes from the last stage to the first, as each tells earlier ones what to hand over.
  std::vector<Stage> cut() {
    Index count = 1;
    for (NodeId id = 0; id < graph_.size(); ++id)
      if (uses_[id] != 0) count = std::max(count, facts_[id].stage + 1);
    stages_.resize(static_cast<std::size_t>(count));
    for (const Graph::Output& output : graph_.outputs()) hand_over(output.id, false);
    for (NodeId id = 0; id < graph_.size(); ++id)
      if (uses_[id] != 0 && graph_[id].op->kind == Op::Kind::dynamic)
        stage(facts_[id].stage).dynamic_nodes.push_back(id);
    for (current_ = count - 1; current_ >= 0; --current_) {
      for (const NodeId id : stage(current_).dynamic_nodes)
        for (const NodeId operand : graph_[id].operands) hand_over(operand, true);
      build_region();
    }
    return std::move(stages_);
  }

private:
  struct Facts {
    Index stage = 0;
    bool is_array = false;    ///< an input or a dynamic result: no region computes it
    bool is_foldable = false; ///< becomes a literal once shapes are known
    bool is_constant = false; ///< every region that needs it gets a copy, for its prologue
    bool is_handed_over = false;
    bool follows_data = false; ///< in its shape
  };

  Stage& stage(Index number) { return stages_[static_cast<std::size_t>(number)]; }

  void classify(NodeId id) {
    const Node& node = graph_[id];
    Facts& facts = facts_[id];
    if (node.is(ops::result)) {
      facts = facts_[node.operands[0]];
      facts.follows_data = graph_[node.operands[0]].op->kind == Op::Kind::dynamic
                               ? node.shape.contains(unknown)
                               : facts.follows_data;
      return;
    }
    facts.is_array = node.is(ops::input) || node.op->kind == Op::Kind::dynamic;
    facts.is_constant = !facts.is_array;
    facts.follows_data = facts.is_array && (is_subgraph_ || !node.is(ops::input));
    facts.is_foldable = node.is(ops::literal) ||
                        (!facts.is_array && !node.is(ops::param) && node.result_count == 1 &&
                         node.is_static() && node.size() <= max_traced_size);
    for (Index i = 0; i < node.operands.size(); ++i) {
      const Facts& operand = facts_[node.operands[i]];
      const bool follows_dynamic = operand.is_array && !graph_[node.operands[i]].is(ops::input);
      const bool awaits_contents =
          !facts.is_array && node.op->decides_shape(i) && !operand.is_foldable && !operand.is_array;
      facts.stage =
          std::max(facts.stage, operand.stage + (follows_dynamic || awaits_contents ? 1 : 0));
      facts.is_constant = facts.is_constant && operand.is_constant && !awaits_contents;
      facts.is_foldable = facts.is_foldable && (operand.is_foldable || node.is(ops::shape_of));
      facts.follows_data = facts.follows_data || operand.follows_data || awaits_contents;
    }
    facts.follows_data = facts.follows_data && node.shape.contains(unknown);
  }

  /// Notes that the node's value must exist as an array in the current stage.
  void hand_over(NodeId id, bool expires) {
    if (std::exchange(facts_[id].is_handed_over, true)) return;
    if (expires) stage(current_).expiring.push_back(id);
    const bool is_stored = graph_[id].is(ops::param) || graph_[id].is(ops::literal);
    if (!facts_[id].is_array && !is_stored) stage(facts_[id].stage).outputs.push_back(id);
  }

  struct Members {
    std::set<NodeId> computed;
    std::set<NodeId> given;
    std::set<NodeId> decisive; ///< whose contents decide a shape
  };

  /// Visits users before their operands, so that it knows which contents matter.
  Members find_members() {
    Members members;
    std::set<NodeId> pending(stage(current_).outputs.begin(), stage(current_).outputs.end());
    while (!pending.empty()) {
      const NodeId id = pending.extract(std::prev(pending.end())).value();
      const Facts& facts = facts_[id];
      const bool is_decisive = members.decisive.contains(id);
      const bool is_copied = facts.is_constant && (facts.is_foldable || !is_decisive);
      if (facts.is_array || (facts.stage < current_ && !is_copied)) {
        members.given.insert(id);
        continue;
      }
      members.computed.insert(id);
      const Node& node = graph_[id];
      for (Index i = 0; i < node.operands.size(); ++i) {
        pending.insert(node.operands[i]);
        if (node.op->decides_shape(i) || (is_decisive && !node.is(ops::shape_of)))
          members.decisive.insert(node.operands[i]);
      }
    }
    return members;
  }

  void build_region() {
    Stage& built = stage(current_);
    if (built.outputs.empty()) return;
    const Members members = find_members();
    built.region = graph_.empty_like();
    Copier copier(graph_, built.region);
    for (const NodeId id : members.given) {
      const Text name = made_up_name(graph_, id);
      copier.bind(id, built.region.input(name, graph_[id].dtype, graph_[id].shape));
      built.inputs.push_back(id);
      built.is_signature.push_back(members.decisive.contains(id));
      built.follows_data = built.follows_data || facts_[id].follows_data ||
                           (built.is_signature.back() && !graph_[id].is(ops::input));
      hand_over(id, true);
    }
    for (const NodeId id : members.computed) {
      built.region.set_origin(graph_[id].name);
      if (!copier.has(id)) copier.copy(id);
    }
    for (const NodeId id : built.outputs) {
      jumps_.current = id;
      if (ends_in_jump_ || stages_.size() > 1 || !built.dynamic_nodes.empty())
        if (is_floating(graph_[id].dtype) && jumps_.is_ahead())
          built.decisive_outputs.push_back(built.region.outputs().size());
      built.region.output("", copier[id]);
    }
  }

  const Graph& graph_;
  bool is_subgraph_;
  bool ends_in_jump_;
  Jumps jumps_{graph_, Jumps::Count::all, ends_in_jump_};
  Ints uses_;
  Vec<Facts> facts_;
  std::vector<Stage> stages_;
  Index current_ = 0;
};

TENON_DECL std::vector<Stage> cut_into_stages(const Graph& graph, bool is_subgraph,
                                              bool ends_in_jump) {
  return StageCutter(graph, is_subgraph, ends_in_jump).cut();
}

/// A shape stays open only if computing it failed, and evaluating it says why.
[[noreturn]] inline void explain_open_shape(Var value) {
  const Graph& graph = value.graph();
  for (NodeId id = 0; id < value.id(); ++id) {
    const Node& node = graph[id];
    if (node.op->kind == Op::Kind::leaf || node.size() > max_traced_size) continue;
    Vec<Array> operands;
    for (const NodeId operand : node.operands)
      if (graph[operand].is(ops::literal)) operands.push_back(literal_value(graph[operand]));
    if (operands.size() == node.operands.size())
      with_context([&] { return describe(node); },
                   [&] { return evaluate_node(graph, node, operands); });
  }
  fail(ErrorKind::bad_input, value->op->name,
       ": a size is out of range: ", operands_text(operands_of(value)));
}

TENON_DECL Graph specialize(const Graph& graph, Span<Array> inputs, Span<bool> is_signature) {
  Graph special = graph.empty_like();
  Copier copier(graph, special);
  for (Index i = 0; i < inputs.size(); ++i) {
    const NodeId id = graph.inputs()[i];
    const Var input = special.input(graph[id].name, inputs[i].dtype(), inputs[i].shape());
    copier.bind(id, is_signature[i] ? make_literal(special, inputs[i]) : input);
  }
  copier.for_each_needed([&](NodeId id) {
    with_context([&] { return describe(graph[id]); },
                 [&] {
                   const Var image = blaming_input([&] { return copier.copy(id); });
                   if (!image->is_static()) explain_open_shape(image);
                   copier.bind(id, fold_literals(image));
                 });
  });
  copier.copy_outputs();
  return special;
}

TENON_DECL Graph prepare_region(const Stage& stage, Span<Array> inputs,
                                const RewriteOptions& options) {
  Graph special = specialize(stage.region, inputs, stage.is_signature);
  if (stage.decisive_outputs.empty()) return simplify_bound(special, options);
  // While the rules run, a rounding stands for what the later stages do.
  for (const Index number : stage.decisive_outputs)
    special.output("", tenon::floor(Var(special, special.outputs()[number].id)));
  const Graph simplified = simplify_bound(special, options);
  Graph region = simplified.empty_like();
  Copier copier(simplified, region);
  copier.copy_inputs();
  copier.copy_needed();
  for (const Graph::Output& output : simplified.outputs().first(stage.outputs.size()))
    region.output(output.name, copier[output.id]);
  return without_dead_code(region);
}

} // namespace tenon::inline TENON_ABI::detail
