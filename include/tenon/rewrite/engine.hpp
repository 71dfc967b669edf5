// Applies rules to a whole graph until none fires.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/rewrite/rulebook.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr Graph apply_rules(const Graph& graph, Rulebook& rules, bool ends_in_jump = false);

/// One walk from the inputs to the outputs. Each node is copied and then rewritten, with whatever
/// its replacement adds, before any of its users is looked at, so most graphs need one walk and a
/// second that finds nothing.
class Sweep {
public:
  constexpr Sweep(const Graph& source, Graph& target, Rulebook& rules, bool ends_in_jump)
      : copier_(source, target), target_(target), rules_(rules), usage_(target),
        jumps_(source, Jumps::Count::all, ends_in_jump),
        matcher_(target, usage_, rules.options(), &jumps_) {}

  /// `finals` is what `final_nodes` gave for the sweep that made the source.
  constexpr void run(bool enters_subgraphs, Span<bool> finals) {
    const Graph& source = copier_.source;
    const Ints uses = count_uses(source);
    copier_.copy_inputs();
    for (NodeId id = 0; id < source.size(); ++id) {
      if (uses[id] == 0) continue;
      const Node& node = source[id];
      if (!copier_.has(id)) copy(id, enters_subgraphs);
      // Users that have yet to be copied are counted in advance, and hand over when they are.
      const NodeId image = copier_[id].id();
      usage_.retain(image, uses[id]);
      for (const NodeId operand : node.operands) usage_.release(copier_[operand].id());
      jumps_.current = id;
      if (node.op->kind == Op::Kind::leaf) continue;
      if (id < finals.size() && finals[id] && target_[image].hash == node.hash &&
          outcome(image) == no_node)
        keep(image, true);
      else copier_.bind(id, {target_, settle(image, uses[id], 0)});
    }
    target_.set_origin({});
    copier_.copy_outputs();
  }

  /// For the target's first nodes, whether no rule can fire while what comes before stays the same.
  /// The rules then never asked how a value is used, so the next sweep need not try them.
  constexpr Vec<bool> final_nodes() { return static_cast<Vec<bool>&&>(finals_); }

  constexpr bool has_fired() const { return has_fired_; }
  /// Whether a rule added nodes and then did not fire.
  constexpr bool has_litter() const { return has_litter_; }

  /// The result of a sweep in which nothing fired. It follows the source's order, because litter
  /// may have taken the place of a later node.
  constexpr Graph without_litter() const {
    return rebuild(copier_.source, [&](Copier& copier, NodeId id) {
      copier.copy(id, target_.subgraphs(target_[copier_[id].id()]));
    });
  }

private:
  /// What lies deeper in a replacement is left to the next sweep.
  static constexpr int max_depth = 24;

  constexpr void copy(NodeId id, bool enters_subgraphs) {
    const Node& node = copier_.source[id];
    if (node.op->kind != Op::Kind::leaf) target_.set_origin(node.name);
    if (node.subgraph_count == 0 || !enters_subgraphs) {
      copier_.copy(id);
      return;
    }
    Vec<Graph> subgraphs;
    for (const Graph& subgraph : copier_.source.subgraphs(node))
      subgraphs.push_back(apply_rules(subgraph, rules_, jumps_.follows_subgraphs(id)));
    copier_.copy(id, subgraphs);
  }

  constexpr NodeId& outcome(NodeId id) {
    if (id >= outcomes_.size()) outcomes_.resize(2 * id + 16, no_node);
    return outcomes_[id];
  }

  constexpr void keep(NodeId id, bool is_final) {
    outcome(id) = id;
    if (id >= finals_.size()) finals_.resize(outcomes_.size(), false);
    finals_[id] = is_final;
  }

  /// Rewrites a node until no rule fires, and moves `held` of its uses to the result.
  constexpr NodeId settle(NodeId start, Index held, int depth) {
    const Node& node = target_[start];
    if (node.op->kind == Op::Kind::leaf || node.result_count != 1 || depth > max_depth)
      return start;
    NodeId id = start;
    while (outcome(id) == no_node) {
      if (id != start || depth != 0) id = settle_operands(id, held, depth);
      usage_.was_asked = jumps_.was_asked = false;
      const NodeId next = fire(id);
      if (next == no_node) {
        keep(id, !usage_.was_asked && !jumps_.was_asked);
      } else {
        usage_.transfer(id, next, held);
        id = next;
      }
    }
    const NodeId result = outcome(id);
    if (result != id) usage_.transfer(id, result, held);
    outcome(start) = result;
    return result;
  }

  constexpr NodeId settle_operands(NodeId id, Index held, int depth) {
    const Node node = target_[id];
    if (node.op->kind == Op::Kind::leaf || node.subgraph_count != 0) return id;
    // The node lets go of its operands meanwhile, so that the rules see true counts.
    for (const NodeId operand : node.operands) usage_.retain(operand);
    usage_.release(id, held);
    Vec<Var> operands;
    bool has_changed = false;
    for (const NodeId operand : node.operands) {
      operands.push_back({target_, settle(operand, 1, depth + 1)});
      has_changed = has_changed || operands.back().id() != operand;
    }
    if (has_changed) id = internals(target_).add_encoded(*node.op, operands, node.attributes).id();
    usage_.retain(id, held);
    for (const Var& operand : operands) usage_.release(operand.id());
    return id;
  }

  /// The replacement from the first rule that has one, or `no_node`.
  constexpr NodeId fire(NodeId id) {
    const Node& node = target_[id];
    if (node.op->kind == Op::Kind::leaf || node.result_count != 1) return no_node;
    const Index size = target_.size();
    for (; surveyed_ < size; ++surveyed_) operators_ |= operator_bits(target_[surveyed_]);
    Traits has{.upstream = operators_ | (usage_.is_fixed(id) ? 0 : varying_bit)};
    for (const NodeId operand : node.operands) has.operands |= operator_bits(target_[operand]);
    for (const Rulebook::Candidate& candidate : rules_.candidates(*node.op)) {
      if (((candidate.needs.operands & ~has.operands) |
           (candidate.needs.upstream & ~has.upstream)) != 0)
        continue;
      const NodeId result = attempt(*candidate.rule, id);
      if (result != no_node) {
        rules_.note_firing(*candidate.rule);
        has_fired_ = true;
        return result;
      }
      if (rules_.explains()) rules_.note_miss(*candidate.rule, target_, id, matcher_.miss());
    }
    has_litter_ = has_litter_ || target_.size() != size;
    return no_node;
  }

  constexpr NodeId attempt(const Rule& rule, NodeId id) {
    if (std::is_constant_evaluated()) return matcher_.apply(rule, id);
    return with_context([&] { return join("rule '", rule.name, "'"); },
                        [&] { return matcher_.apply(rule, id); });
  }

  Copier copier_;
  Graph& target_;
  Rulebook& rules_;
  LiveUses usage_;
  Jumps jumps_; ///< of the source, as the target lacks what comes after a node
  Matcher matcher_;
  Ints outcomes_; ///< what each node settled to
  Vec<bool> finals_;
  Hash operators_ = 0; ///< the bits of all the nodes before `surveyed_`
  NodeId surveyed_ = 0;
  bool has_fired_ = false;
  bool has_litter_ = false;
};

constexpr Graph apply_rules(const Graph& graph, Rulebook& rules, bool ends_in_jump) {
  rules.allow_for(graph);
  Graph latest;
  Vec<bool> finals;
  for (const Graph* source = &graph;; source = &latest) {
    Graph target = graph.empty_like();
    Sweep sweep(*source, target, rules, ends_in_jump);
    sweep.run(source == &graph, finals);
    if (!sweep.has_fired()) {
      if (sweep.has_litter()) return sweep.without_litter();
      return target;
    }
    finals = sweep.final_nodes();
    latest = static_cast<Graph&&>(target);
  }
}

constexpr Graph apply_rules(const Graph& graph, Span<Rule> rules, const RewriteOptions& options) {
  Rulebook rulebook(rules, options);
  return apply_rules(graph, rulebook);
}

} // namespace detail

/// Applies a Hana tuple of rules, in subgraphs too, until none fires. Dead code is dropped and
/// equal nodes are shared on the way. The caller has chosen these rules, so those that change
/// special values apply unless the options forbid it.
///
///     const Graph result = rewrite(graph, my_rules);
template <class Rules>
constexpr Graph rewrite(const Graph& graph, const Rules& rules, RewriteOptions options = {}) {
  if (!options.may_change_special_values.is_stated) options.may_change_special_values = true;
  return detail::apply_rules(graph, detail::list_rules(rules), options);
}

} // namespace tenon::inline TENON_ABI
