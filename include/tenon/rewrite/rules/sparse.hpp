// Keeps a tensor sparse when it is scaled, as it is when batch norm folds into a weight.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/rewrite/rules/magnitudes.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

constexpr Var scale_blocks(Match& m) {
  const Var sparse = m[w];
  if (!fits_within(m[s].shape(), sparse.shape())) return m.decline("the factors are larger");
  const bool is_single = m[s]->size() == 1;
  if (!is_single && !(m.is_fixed(sparse) && m.is_fixed(m[s])))
    return m.decline("the factors would be picked out on every call");
  const Magnitudes factor = as_factor(*m.root()->op, present_magnitudes_of(m[s]));
  if (!may_skip_zeros(m, m[s], factor)) return {};
  Var factors = is_single ? reshape(m[s], IntSpan()) : expand(m[s], sparse.shape());
  if (!is_single) factors = blocks_like(factors, sparse, 1);
  return with_operand(sparse, 0, m.graph().add(*m.root()->op, {sparse.operand(0), factors}));
}

inline constexpr auto sparse_tensor = as(w, node(ops::block_sparse));

// clang-format off
template <class = void>
inline constexpr auto sparse =
    rule_set(rule("scale-sparse", sparse_tensor * s, scale_blocks, Changes::rounding),
             rule("divide-sparse", sparse_tensor / s, scale_blocks, Changes::rounding));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
