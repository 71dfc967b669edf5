// Ensembles of decision trees: random forests and boosted trees.
#pragma once

#include <tenon/core/system/float_control.hpp>
#include <tenon/core/tree_tables.hpp>
#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

/// How the leaves that a row reaches make its result: `tree_ensemble<1, Aggregate::max>(...)`.
enum class Aggregate : std::uint8_t { sum, min, max };

namespace ops {
struct TreeEnsemble {
  Index targets = 1;
  Aggregate aggregate = Aggregate::sum;
  TENON_ATTRIBUTES(targets, aggregate)
};
} // namespace ops

namespace detail {

constexpr Reduction reduction_of(Aggregate aggregate) {
  if (aggregate == Aggregate::sum) return Reduction::sum;
  return aggregate == Aggregate::min ? Reduction::min : Reduction::max;
}

/// What a target holds until a leaf gives it something.
constexpr double no_vote(Aggregate aggregate) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return aggregate == Aggregate::sum ? 0 : aggregate == Aggregate::min ? infinity : -infinity;
}

constexpr double with_vote(Aggregate aggregate, double so_far, double vote) {
  if (aggregate == Aggregate::sum) return so_far + vote;
  return aggregate == Aggregate::min ? min_keeping_nan(so_far, vote)
                                     : max_keeping_nan(so_far, vote);
}

constexpr void infer_tree_ensemble(Inference& in) {
  const auto [targets, aggregate] = in.attributes.as<ops::TreeEnsemble>();
  const DType real = in[0].dtype;
  const auto is_table = [&](Index operand, DType dtype, IntSpan shape) {
    const Node& table = in[operand];
    return table.dtype == dtype && table.is_static() && may_equal(table.shape, shape) &&
           table.shape[0] <= max_tree_table_rows;
  };
  if (in.require(real == DType::f32 || real == DType::f64, "needs float or double") &&
      in.require(in[0].rank() == 2, "needs rows of features") &&
      in.require(is_table(1, DType::i32, {unknown, 2}), "trees must be int32 [T, 2]") &&
      in.require(is_table(2, DType::i32, {unknown, 4}), "splits must be int32 [S, 4]") &&
      in.require(is_table(3, real, {in[2].shape[0]}), "needs a threshold per split") &&
      in.require(is_table(4, real, {unknown, unknown}), "leaves must be real [L, W]") &&
      in.require(in[4].shape[1] >= 1 && in[4].shape[1] <= targets && targets <= max_tree_table_rows,
                 "leaves do not fit the targets") &&
      in.require(aggregate <= Aggregate::max, "aggregate is not known"))
    in.result(real, {in[0].shape[0], targets});
}

/// Operands 1 to 4, for `features` features.
inline TreeTables tree_tables(Span<ArrayView> tables, Index features, Index targets) {
  return {{static_cast<const TreeRoot*>(tables[0].data), tables[0].shape[0]},
          {static_cast<const TreeSplit*>(tables[1].data), tables[1].shape[0]},
          tables[3].shape[0],
          tables[3].shape[1],
          features,
          targets};
}

/// It aggregates in the result's type and in the order of the trees. A classifier's ties depend on
/// that.
TENON_DECL void reference_tree_ensemble(const Call& call);

constexpr bool spell_tree_ensemble(Spelling& out) {
  const auto [targets, aggregate] = out.node.attributes.as<ops::TreeEnsemble>();
  constexpr std::string_view options[] = {"", ", Aggregate::min", ", Aggregate::max"};
  return out.call("tree_ensemble", Text(targets, options[static_cast<int>(aggregate)]));
}

} // namespace detail

namespace ops {
/// (x, trees, splits, thresholds, leaves).
inline constexpr Op tree_ensemble = detail::built_in(
    {.name = "tree_ensemble",
     .min_operands = 5,
     .attributes = fields_of<TreeEnsemble>,
     .infer = detail::infer_tree_ensemble,
     .reference = detail::reference_tree_ensemble,
     .padding = [](detail::Padding& in) { return !detail::is_symbolic(in[0].shape[1]); },
     .spell = detail::spell_tree_ensemble});
} // namespace ops

/// Sends each row of `x`, which is [rows, features], down every tree, and gives [rows, targets].
///
/// - `trees` is int32 [T, 2]: the root, and the first target that the tree's leaves go to.
/// - `splits` is int32 [S, 4]: the feature, the left child, the right child, and 1 if NaN goes
/// left.
///   A root or a child is the number of a later split, or `~n` for leaf `n`.
/// - `thresholds` is [S]. A row goes left if its feature is at most the threshold.
/// - `leaves` is [L, W]: what each leaf gives to W targets in a row. A target given nothing is 0.
///
///     tree_ensemble<3>(x, trees, splits, thresholds, leaves) // the scores of three classes
constexpr Var tree_ensemble(Var x, Var trees, Var splits, Var thresholds, Var leaves,
                            Index targets = 1, Aggregate aggregate = Aggregate::sum) {
  return x.graph().add(ops::tree_ensemble, {x, trees, splits, thresholds, leaves},
                       ops::TreeEnsemble{targets, aggregate});
}

TENON_TYPED(tree_ensemble, (Index Targets = 1, Aggregate How = Aggregate::sum), Targets, How)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/tree_ensemble.ipp>
#endif
