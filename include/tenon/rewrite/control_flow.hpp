// Applies rules whose root is a loop or a branch. The engine replaces one value at a time, but such
// a node has several results, which must all be replaced at once.
#pragma once

#include <tenon/rewrite/rulebook.hpp>
#include <tenon/rewrite/subgraph_operands.hpp>

namespace tenon::inline TENON_ABI::detail {

/// What such a rule returns. It only carries its operands out of the rule, and is never kept.
inline constexpr Op result_list =
    built_in({.name = "result_list", .max_operands = Op::any_number, .infer = [](Inference& in) {
                in.result(DType::boolean, {});
              }});

/// One value for each result of the root, in their order.
constexpr Var all_results(Span<Var> values) { return values[0].graph().add(result_list, values); }

constexpr bool has_subgraphs(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].subgraph_count != 0) return true;
  return false;
}

/// What the first rule that applies puts in place of the results of `root`, or else those results.
constexpr Vec<Var> replace_results(Var root, Matcher& matcher, Rulebook& rules) {
  for (const Rulebook::Candidate& candidate : rules.candidates(*root->op)) {
    const NodeId list = matcher.derive(*candidate.rule, root.id(), {});
    if (list != no_node) {
      rules.note_firing(*candidate.rule);
      return operands_of({root.graph(), list});
    }
    if (rules.explains()) rules.note_miss(*candidate.rule, root.graph(), root.id(), matcher.miss());
  }
  return results_of(root);
}

/// Tries the rules once on each loop and branch of `graph` itself, and not on those inside them.
constexpr Graph rewrite_outer_control_flow(const Graph& graph, Span<Rule> rules,
                                           const RewriteOptions& options = {}) {
  Rulebook rulebook(rules, options);
  rulebook.allow_for(graph);
  Graph target = graph.empty_like();
  LiveUses uses(target);
  Matcher matcher(target, uses, options);
  Copier copier(graph, target);
  copier.copy_inputs();
  copier.for_each_needed([&](NodeId id) {
    const Var image = copier.copy(id);
    if (is_loop_or_branch(*graph[id].op))
      copier.bind_results(id, replace_results(image, matcher, rulebook));
  });
  copier.copy_outputs();
  return without_dead_code(target);
}

/// The same at every depth, from the outside in.
constexpr Graph rewrite_control_flow(const Graph& graph, Span<Rule> rules,
                                     const RewriteOptions& options = {}) {
  const Graph outer = rewrite_outer_control_flow(graph, rules, options);
  return rebuild(outer, [&](Copier& copier, NodeId id) {
    Vec<Graph> subgraphs;
    for (const Graph& subgraph : outer.subgraphs(outer[id]))
      subgraphs.push_back(rewrite_control_flow(subgraph, rules, options));
    copier.copy(id, subgraphs);
  });
}

} // namespace tenon::inline TENON_ABI::detail
