// Derivatives of the operators that move, pick and place elements.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>
#include <tenon/rewrite/derivatives/backward.hpp>
#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

constexpr Var untranspose(Match& m) {
  return transpose(m[dy], inverse_permutation(m.root()->attributes.as<ops::Transpose>().order));
}

constexpr Var unexpand(Match& m) {
  return sum_to(m[dy], m[x], traced_or_unknown(m.graph()[m[s].id()]));
}

/// For any operator that copies elements of `x`: applying it to their positions tells where each
/// gradient belongs.
constexpr Var return_to_sources(Match& m) {
  Vec<Var> operands = operands_of(m.root());
  operands[0] = positions_of(m[x]);
  if (m.root()->is(ops::pad)) operands[2] = m.graph().scalar(DType::i64, 0);
  const Var sources = reshape(rules::reapply(m.root(), operands), {-1});
  const Var zeros = expand(m.graph().scalar(m[x].dtype(), 0), element_count(m[x]));
  const Var sums = scatter_elements(zeros, sources, reshape(m[dy], {-1}), 0, Combine::add);
  return reshape_like(sums, m[x]);
}

/// Puts `part` back at `start`, which may count from the end, on an axis of `whole`.
constexpr Var put_back(Var part, Var whole, Index axis, Var start) {
  const Var extent = extent_of(whole, axis);
  const Var is_from_end = start < 0;
  const Var before = clip(where(is_from_end, start + extent, start), 0, extent);
  const Var rest = extent - before;
  return pad_axis(part, axis, before, rest - extent_of(part, axis));
}

constexpr Var unslice(Match& m) {
  if (!m[a]->has_integers()) return return_to_sources(m);
  Var gradient = m[dy];
  for (Index i = 0; i < m[a]->size(); ++i)
    gradient = put_back(gradient, m[x], absolute_axis(m[a]->traced[i], m[x].rank()),
                        gather(m[s], m.graph().integers({i})));
  return gradient;
}

constexpr Var unpad(Match& m) {
  if (m.root()->attributes.as<ops::Pad>().mode != PadMode::constant) return return_to_sources(m);
  return rules::reapply(m.root(), {m[dy], -m[p], m.graph().scalar(m[x].dtype(), 0)});
}

constexpr Var sum_over_padding(Match& m) {
  if (m.root()->attributes.as<ops::Pad>().mode != PadMode::constant) return full_like(m[x], 0);
  const Var is_padding =
      rules::reapply(m.root(), {full_like(m[a], 0), m[p], m.graph().scalar(m[x].dtype(), 1)});
  return sum(where(is_padding == 0, 0, m[dy]));
}

constexpr void unconcat(Backward& step) {
  const Index axis = step.attributes().as<ops::Axis>().axis;
  Var start = step.result().graph().integers({0});
  for (Index i = 0; i < step.count(); ++i) {
    const Var end = start + extent_of(step.operand(i), axis);
    if (step.wants(i)) step.give(i, slice_between(step.gradient(), start, end, {axis}));
    start = end;
  }
}

/// Scatters whole slices, with the gathered axis moved to the front.
constexpr Var ungather(Match& m) {
  const Index axis = m.root()->attributes.as<ops::Axis>().axis;
  const Var indices = m[k];
  if (indices.rank() == 0 && indices->has_integers())
    return put_back(unsqueeze(m[dy], {axis}), m[x], axis, m.graph().integers(indices->traced));
  const auto to_front = [&](Index count, Index rank) {
    return concatenated(concatenated(iota(axis, axis + count), iota(0, axis)),
                        iota(axis + count, rank));
  };
  const Ints order = to_front(1, m[x].rank());
  const Var zeros = full_like(transpose(m[x], order), 0);
  const Var tuples = unsqueeze(indices, {-1});
  const Var updates = transpose(m[dy], to_front(indices.rank(), m[dy].rank()));
  return transpose(scatter_nd(zeros, tuples, updates, Combine::add), inverse_permutation(order));
}

constexpr Var ungather_elements(Match& m) {
  return scatter_elements(full_like(m[x], 0), m[k], m[dy],
                          m.root()->attributes.as<ops::Axis>().axis, Combine::add);
}

constexpr Var ungather_nd(Match& m) {
  if (m.root()->attributes.as<ops::GatherNd>().batch_axes != 0) return return_to_sources(m);
  return scatter_nd(full_like(m[x], 0), m[k], m[dy], Combine::add);
}

constexpr bool is_reshape(const Op& op) {
  return op == ops::reshape || op == ops::reshape_to_any_rank;
}

constexpr bool is_scatter(const Op& op) {
  return op == ops::scatter_elements || op == ops::scatter_nd;
}

/// A scatter node of either kind, whose indices can be used again to read and to write.
struct Scatter {
  Var node;

  constexpr Var data() const { return node.operand(0); }
  constexpr Var updates() const { return node.operand(2); }
  constexpr Combine combine() const { return combine_of(node.graph()[node.id()]); }
  constexpr Var read(Var from) const {
    if (node->is(ops::scatter_nd)) return gather_nd(from, node.operand(1));
    return gather_elements(from, node.operand(1), node->attributes.as<ops::Axis>().axis);
  }
  constexpr Var write(Var into, Var values, Combine how) const {
    if (node->is(ops::scatter_nd)) return scatter_nd(into, node.operand(1), values, how);
    return scatter_elements(into, node.operand(1), values, node->attributes.as<ops::Axis>().axis,
                            how);
  }

  // For a minimum or a maximum, those that equal the result share its gradient evenly.
  constexpr Var data_wins() const { return cast(data() == node, node.dtype()); }
  constexpr Var update_wins() const { return cast(updates() == read(node), node.dtype()); }
  constexpr Var share(Var gradient) const {
    const Var own = data_wins();
    return gradient / write(own, update_wins(), Combine::add);
  }
};

/// For each element of `factors`, the product of the others that it is multiplied with, also where
/// some are zero. `total(values, how)` combines the values of each product's factors.
template <class Total> constexpr Var product_of_others(Var factors, const Total& total) {
  const Var is_zero = cast(factors == 0, factors.dtype());
  const Var nonzero = factors + is_zero;
  const Var others = total(nonzero, Combine::mul) / nonzero;
  return where(total(is_zero, Combine::add) > is_zero, 0, others);
}

constexpr Var scatter_by_data(Match& m) {
  const Scatter scatter{m.root()};
  switch (scatter.combine()) {
  case Combine::add: return m[dy];
  case Combine::replace:
    return scatter.write(m[dy], full_like(scatter.updates(), 0), Combine::replace);
  case Combine::mul:
    return m[dy] * scatter.write(full_like(m[x], 1), scatter.updates(), Combine::mul);
  default: {
    const Var share = scatter.share(m[dy]);
    return share * scatter.data_wins();
  }
  }
}

/// Of the updates with one index, only the last shows in the result.
constexpr Var last_update_only(const Scatter& scatter, Var gradient) {
  const Var order = positions_of(scatter.updates());
  const Var none = expand(order.graph().scalar(DType::i64, 0), shape_of(scatter.data()));
  const Var is_last = scatter.read(scatter.write(none, order, Combine::max)) == order;
  return where(is_last, scatter.read(gradient), 0);
}

constexpr Var scatter_by_updates(Match& m) {
  const Scatter scatter{m.root()};
  switch (scatter.combine()) {
  case Combine::add: return scatter.read(m[dy]);
  case Combine::replace: return last_update_only(scatter, m[dy]);
  case Combine::mul: {
    const Var others = product_of_others(m[x], [&](Var values, Combine how) {
      const Var start = how == Combine::mul ? scatter.data() : full_like(scatter.data(), 0);
      return scatter.read(scatter.write(start, values, how));
    });
    return scatter.read(m[dy]) * others;
  }
  default: {
    const Var share = scatter.read(scatter.share(m[dy]));
    return share * scatter.update_wins();
  }
  }
}

constexpr Var range_by_step(Match& m) {
  return sum(m[dy] * cast(positions_of(m.root()), m[x].dtype()));
}

// clang-format off
template <class = void>
inline constexpr auto movement = rule_set(
    rule("reshape", node(is_reshape, x, any), [](Match& m) { return reshape_like(m[dy], m[x]); }),
    rule("transpose", node(ops::transpose, x), untranspose),
    rule("expand", node(ops::expand, x, s), unexpand),
    rule("slice", node(ops::slice, x, s, any, a, 1), unslice),
    rule("strided-slice", node(ops::slice, x, any, any, any, any), return_to_sources),
    rule("pad", node(ops::pad, x, p, any), unpad),
    rule("pad-value", node(ops::pad, a, p, x), sum_over_padding),
    rule("gather", node(ops::gather, x, k), ungather),
    rule("gather-elements", node(ops::gather_elements, x, k), ungather_elements),
    rule("gather-nd", node(ops::gather_nd, x, k), ungather_nd),
    rule("scatter-data", node(is_scatter, x, any, any), scatter_by_data),
    rule("scatter-updates", node(is_scatter, any, any, x), scatter_by_updates),
    rule("block-sparse", node(ops::block_sparse, x, any, any),
         [](Match& m) { return blocks_like(m[dy], m.root(), 0); }),
    rule("range-start", node(ops::range, x, any, any), [](Match& m) { return sum(m[dy]); }),
    rule("range-limit", node(ops::range, any, x, any), zero),
    rule("range-step", node(ops::range, any, any, x), range_by_step));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
