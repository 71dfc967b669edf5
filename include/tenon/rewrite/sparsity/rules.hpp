// The rules that make weights sparse. They keep each operator, so no attribute or shape can change.
//
// A rule cannot replace a weight, whose name the blocks must take over. So whoever chooses a weight
// first puts a `chosen_weight` in its place, and the rules then decide how each user reads that.
#pragma once

#include <tenon/rewrite/engine.hpp>
#include <tenon/rewrite/sparsity/layers.hpp>

namespace tenon::inline TENON_ABI::detail {

/// (weight, operand), both views of the same blocks: the first is laid out as the dense weight was,
/// and the second as the product that it was chosen for reads it. Its value is the first.
inline constexpr Op chosen_weight =
    built_in({.name = "chosen_weight", .min_operands = 2, .infer = [](Inference& in) {
                in.result(in[0].dtype, in[0].shape);
              }});

namespace rules {

/// A product reads the blocks directly if its own views of the weight lead to their layout.
constexpr Var read_blocks(Match& m) {
  const Ints views = views_behind(m.graph(), m[w].id());
  const Var chosen(m.graph(), views.back());
  if (!chosen->is(chosen_weight)) return m.decline("the weight was not chosen");
  const Var operand = chosen.operand(1);
  if (operand.shape() != m[w].shape() ||
      undo_views(m.graph(), views, operand).id() != chosen->operands[0])
    return m.decline("another product decided how the weight is laid out");
  return with_operand(m.root(), m.root()->operands[1] == m[w].id() ? 1 : 0, operand);
}

/// A skipped zero no longer makes NaN of an infinite input, and the terms are summed in a new
/// order.
inline constexpr Changes skipping_zeros = Changes::both;

template <class = void>
inline constexpr auto sparse_products =
    rule_set(rule("sparse-product", user_of(is_product, fixed(w)), read_blocks, skipping_zeros));

/// Whatever else read the weight reads a view of the same blocks, so tied weights stay tied.
template <class = void>
inline constexpr auto sparse_sharing = rule_set(
    rule("share-sparse-weight", node(chosen_weight, w, any), [](Match& m) { return m[w]; }));

} // namespace rules

/// Sparsifying is asked for by name, so as in `rewrite`, only a stated refusal stops it.
constexpr bool allows_sparse_weights(RewriteOptions options) {
  if (!options.may_change_special_values.is_stated) options.may_change_special_values = true;
  return allows(options, rules::skipping_zeros);
}

/// `graph` with those layers' weights sparse. `declare_operand(target, i)` adds the blocks of
/// `layers[i]`, and returns them as its product reads them. The layers were found in `opened`,
/// which begins with the nodes of `graph`.
template <class Declare>
constexpr Graph store_sparse(const Graph& graph, const Graph& opened, Span<WeightedLayer> layers,
                             const Declare& declare_operand, const RewriteOptions& options) {
  const Graph marked = with_sources(graph, layers, [&](Graph& target, Index i) {
    const Var operand = declare_operand(target, i);
    const Var weight = undo_views(opened, layers[i].views, operand);
    return target.add(chosen_weight, {weight, operand});
  });
  // Sharing comes second, or it would take the mark away before the products saw it.
  const Graph direct = rewrite(marked, rules::sparse_products<>, options);
  return rewrite(direct, rules::sparse_sharing<>, options);
}

} // namespace tenon::inline TENON_ABI::detail
