#pragma once

#include <tenon/ir/note_table.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/fold_weights.hpp>
#include <tenon/rewrite/optimize.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr auto literal_folding =
    rule_set(rule("fold-literals", patterns::fixed(patterns::any),
                  [](Match& m) { return fold_literals(m.root()); }));

/// The random state changes from run to run, so it stays a weight.
inline bool is_bound_scalar(const Graph& graph, const Node& node) {
  return node.is(ops::param) && node.size() == 1 && graph.value_of(node).has_value() &&
         node.name != random_state_name;
}

inline bool has_bound_scalars(const Graph& graph) {
  for (const NodeId id : graph.params())
    if (is_bound_scalar(graph, graph[id])) return true;
  return false;
}

TENON_DECL Graph inline_scalars(const Graph& graph, const RewriteOptions& options) {
  // Integers that become literals may leave shape arithmetic unused.
  return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    if (!is_bound_scalar(graph, graph[id])) {
      copier.copy(id);
      return;
    }
    copier.bind(id, make_literal(copier.target, graph.value_of(graph[id])));
    if (options.report != nullptr) ++options.report->entry("inline-scalars").fired;
  }));
}

/// Folding changes who shares a weight, and what a rule can see, so it alternates with `tidy`.
template <class Tidy>
Graph fold_weights(const Graph& graph, const RewriteOptions& options, const Tidy& tidy) {
  Graph result = tidy(graph);
  while (options.may_read_weights) {
    WeightFolder folder(result, options.max_folding_growth);
    if (folder.folded_count() == 0) break;
    if (options.report != nullptr)
      options.report->entry("fold-weights").fired += folder.folded_count();
    result = tidy(folder.folded());
  }
  return result;
}

TENON_DECL Graph fold_constants(const Graph& graph, const RewriteOptions& options) {
  return fold_weights(graph, options,
                      [&](const Graph& next) { return rewrite(next, literal_folding, options); });
}

inline Graph simplify_and_fold_literals(const Graph& graph, const RewriteOptions& options) {
  Vec<Rule> rules = list_rules(literal_folding);
  rules.append(default_rules());
  return apply_rules_and_merge(graph, rules, options);
}

TENON_DECL Graph simplify_bound(const Graph& graph, const RewriteOptions& options) {
  const auto finish = [&](const Graph& next) {
    if (!has_quantized_nodes(next)) return simplify_and_fold_literals(next, options);
    return simplify_and_fold_literals(with_integer_layers(next, options), options);
  };
  if (!options.may_read_weights || !has_bound_scalars(graph)) return finish(graph);
  return finish(inline_scalars(graph, options));
}

TENON_DECL Graph optimize_bound(const Graph& graph, const RewriteOptions& options) {
  return fold_weights(graph, options,
                      [&](const Graph& next) { return simplify_and_fold_literals(next, options); });
}

TENON_DECL Graph tidy_bound(const Graph& graph) {
  Vec<Rule> kept = list_rules(literal_folding);
  const Vec<Rule> left_out = list_rules(rules::folding<>);
  for (const Rule& rule : default_rules()) {
    bool is_kept = true;
    for (const Rule& other : left_out) is_kept = is_kept && other.name != rule.name;
    if (is_kept) kept.push_back(rule);
  }
  return fold_weights(graph, {}, [&](const Graph& next) {
    return apply_rules(inline_scalars(next, {}), kept, {});
  });
}

TENON_DECL Graph recognize(const Graph& graph) {
  return apply_rules(graph, list_rules(rules::activations<>, rules::norms<>, rules::attentions<>),
                     {});
}

TENON_DECL void note_dropped_weights(const Graph& before, Graph& after) {
  const WeightNotes notes(after.weight_notes());
  const Ints uses_before = count_uses(before);
  const Ints uses_after = count_uses(after);
  for (const NodeId id : before.params()) {
    const Node& weight = before[id];
    const Array& value = before.value_of(weight);
    const NodeId kept = after.find(weight.name);
    if (notes.has(note::fixed, weight.name)) continue;
    // A rule may have taken a single number's value at only some of its uses.
    const bool was_read =
        value.has_value() && uses_before[id] != 0 &&
        (kept == no_node || (value.size() == 1 && uses_after[kept] < uses_before[id]));
    if (was_read) after.note_weight(note::fixed, weight.name, digest(value));
    else if (kept == no_node && !notes.has(note::unused, weight.name))
      after.note_weight(note::unused, weight.name);
  }
  for (const NodeId id : after.params())
    if (const Array& value = after.value_of(after[id]);
        value.has_value() && before.find(after[id].name) == no_node)
      after.note_weight(note::derived, after[id].name, digest(value));
}

} // namespace tenon::inline TENON_ABI::detail
