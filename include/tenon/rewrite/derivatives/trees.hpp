// Decision trees are flat in their features and thresholds, and a sum of them is linear in its
// leaves.
#pragma once

#include <tenon/ops/indexed.hpp>
#include <tenon/ops/tree_ensemble.hpp>
#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The number of the leaf that each row reaches in each tree: the same trees, each with a target of
/// its own, and with leaves that hold their numbers.
constexpr Var reached_leaves(Var ensemble) {
  Graph& graph = ensemble.graph();
  const auto counting = [&](Var table, DType dtype) {
    return cast(unsqueeze(range(graph.scalar(DType::i64, table.extent(0))), {1}), dtype);
  };
  const Var trees = ensemble.operand(1);
  const Var roots = slice(trees, 1, 0, 1);
  const Var apart = concat({roots, counting(trees, DType::i32)}, 1);
  const Var features = cast(ensemble.operand(0), DType::f64);
  const Var thresholds = cast(ensemble.operand(3), DType::f64);
  return cast(tree_ensemble(features, apart, ensemble.operand(2), thresholds,
                            counting(ensemble.operand(4), DType::f64), trees.extent(0)),
              DType::i64);
}

constexpr Var trees_by_leaves(Match& m) {
  const Var trees = m.root().operand(1);
  if (m.root()->attributes.as<ops::TreeEnsemble>().aggregate != Aggregate::sum)
    return m.decline("only a sum of trees has one");
  const Var zeros = full_like(m[x], 0);
  if (trees.extent(0) == 0) return zeros;
  const Var firsts = cast(slice(trees, 1, 1, 2), DType::i64);
  const Var targets = firsts + range(m.graph().scalar(DType::i64, m[x].extent(1)));
  const Var shares = gather(m[dy], targets, 1);
  return scatter_nd(zeros, unsqueeze(reached_leaves(m.root()), {2}), shares, Combine::add);
}

// clang-format off
template <class = void>
inline constexpr auto ensembles = rule_set(
    rule("trees-features", node(ops::tree_ensemble, x, any, any, any, any), zero),
    rule("trees-thresholds", node(ops::tree_ensemble, any, any, any, x, any), zero),
    rule("trees-leaves", node(ops::tree_ensemble, any, any, any, any, x), trees_by_leaves));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
