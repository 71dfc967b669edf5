#pragma once

#include <tenon/ops/tree_ensemble.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void reference_tree_ensemble(const Call& call) {
  const auto [targets, aggregate] = call.attributes.as<ops::TreeEnsemble>();
  const ArrayView x = call.operands[0];
  const ArrayView y = call.results[0];
  const TreeTables tables = tree_tables(call.operands.from(1), x.shape[1], targets);
  if (const char* const fault = tables.fault()) fail(ErrorKind::bad_input, fault);
  const auto scope = keeping_subnormals(); // `x < 0` has one as its threshold
  for (Index i = 0; i < y.size(); ++i) y.set(i, no_vote(aggregate));
  for (Index row = 0; row < x.shape[0]; ++row) {
    call.check_cancelled();
    for (const TreeRoot& tree : tables.trees) {
      Index at = tree.root;
      while (at >= 0) {
        const TreeSplit& split = tables.splits[at];
        const auto value = x.get<double>(row * x.shape[1] + split.feature);
        const bool goes_left =
            value != value ? split.nan_goes_left != 0 : value <= call.operands[3].get<double>(at);
        at = goes_left ? split.left : split.right;
      }
      for (Index i = 0; i < tables.width; ++i) {
        const Index place = row * targets + tree.first_target + i;
        const auto vote = call.operands[4].get<double>(~at * tables.width + i);
        y.set(place, with_vote(aggregate, y.get<double>(place), vote));
      }
    }
  }
  for (Index i = 0; i < y.size(); ++i)
    if (y.get<double>(i) == no_vote(aggregate)) y.set(i, 0);
}

} // namespace tenon::inline TENON_ABI::detail
