// Folds scales, biases, batch norm and padding into convolutions, products and pools. The new
// weights are expressions of the old ones, so they follow when those are replaced.
#pragma once

#include <limits>

#include <tenon/rewrite/rules/safe_folding.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// Shapes one number, or one for each position on `axis`, to broadcast with `rank` axes.
constexpr Var along_axis(Var values, Index axis, Index rank) {
  if (values->size() == 1) return reshape(values, IntSpan());
  Ints shape = Ints::filled(rank - axis, 1);
  shape[0] = values->size();
  return reshape(values, shape);
}

/// `weight` multiplied or divided, as `op` says, by a factor for each position on `axis`. A
/// transpose stays outermost, so that the new weight is laid out as the old one was.
constexpr Var scale_along(Var weight, Index axis, const Op& op, Var factors) {
  const bool is_transposed = weight->is(ops::transpose);
  const Var stored = is_transposed ? weight.operand(0) : weight;
  if (is_transposed) axis = weight->attributes.as<ops::Transpose>().order[axis];
  const Var scaled = weight.graph().add(op, {stored, along_axis(factors, axis, stored.rank())});
  return is_transposed ? reapply(weight, {scaled}) : scaled;
}

/// `product` with each output channel's weights scaled by its factor.
constexpr Var scale_outputs(Var product, const Op& op, Var factors) {
  Graph& graph = product.graph();
  const Var weight = product.operand(1);
  const auto scaled = [&](Index axis) {
    return with_operand(product, 1, scale_along(weight, axis, op, factors));
  };
  if (product->is(ops::conv)) return scaled(0);
  if (product->is(ops::matmul)) return scaled(weight.rank() - 1);
  const Index groups = product->attributes.as<ops::Conv>().groups;
  if (groups == 1 || factors->size() == 1) return scaled(1);
  const Var grouped = reshape(weight, {groups, weight.extent(0) / groups, weight.extent(1),
                                       detail::product(weight.shape().from(2))});
  const Var result = graph.add(op, {grouped, reshape(factors, {groups, 1, weight.extent(1), 1})});
  return with_operand(product, 1, reshape(result, weight.shape()));
}

constexpr bool has_foldable_weight(Match& m) {
  return can_reorder(m) && m.require(m[w]->is_static(), "the weight's shape is not constant");
}

/// Scaling a weight that something else reads would store it twice.
constexpr bool can_take_scale(Match& m) {
  const bool is_shared =
      !m.is_used_once(m[w]) || (m[w]->is(ops::transpose) && !m.is_used_once(m[w].operand(0)));
  return has_foldable_weight(m) && m.require(!is_shared, "the weight is used elsewhere too");
}

constexpr bool is_per_channel(Match& m, Var values) {
  return m.require(varies_only_along(values, m[p], channel_axis(m[p])),
                   "an operand is not one value for each channel");
}

constexpr Var fold_batch_norm(Match& m) {
  const Var norm = m.root();
  if (!has_foldable_weight(m) || (m.has(b) && !is_per_channel(m, m[b]))) return {};
  if (channel_axis(m[p]) != 1) return m.decline("the product's channels are another axis");
  const Vec<Var> operands = operands_of(norm);
  for (const Var statistic : operands.span().from(1))
    if (!statistic->is_static()) return m.decline("a statistic's shape is not constant");
  if (const char* const fault = fault_in_folding(norm, m[w]); *fault != '\0')
    return m.decline(fault);
  const auto [factor, shift] = batch_norm_affine(operands, norm->attributes);
  const Var scaled = scale_outputs(m[p], ops::mul, factor);
  const Var offset = m.has(b) ? along_axis(m[b], 0, 1) * factor + shift : shift;
  return scaled + along_axis(offset, 1, norm.rank());
}

constexpr Var fold_output_scale(Match& m) {
  const Op& op = *m.root()->op;
  if (!can_take_scale(m) || !is_per_channel(m, m[s])) return {};
  if (m.has(b) && !is_per_channel(m, m[b])) return {};
  const Magnitudes factor = as_factor(op, magnitudes_of(m, m[s]));
  if (m.has(b)) {
    const Magnitudes bias = present_magnitudes_of(m[b]);
    if (!is_small_offset(m, bias) || !is_small_offset(m, bias.times(factor))) return {};
  }
  if (!scaling_keeps_range(m, m[w], factor)) return {};

  const Var scaled = scale_outputs(m[p], op, m[s]);
  return m.has(b) ? scaled + m.graph().add(op, {m[b], m[s]}) : scaled;
}

constexpr Var fold_input_scale(Match& m) {
  const Var root = m.root();
  if (!can_take_scale(m)) return {};
  const bool is_grouped = root->is(ops::conv) && root->attributes.as<ops::Conv>().groups != 1;
  const Index axis = root->is(ops::matmul) ? m[x].rank() - 1 : 1;
  if (!varies_only_along(m[s], m[x], axis) || (is_grouped && m[s]->size() != 1))
    return m.decline("the factor is not one value for each channel");
  if (!scaling_keeps_range(m, m[w], as_factor(*m[y]->op, magnitudes_of(m, m[s])))) return {};

  const Index rank = m[w].rank();
  const Index inputs = root->is(ops::matmul) ? rank - 2 : root->is(ops::conv) ? 1 : 0;
  return reapply(root, {m[x], scale_along(m[w], inputs, *m[y]->op, m[s])});
}

constexpr Var merge_biases(Match& m) {
  if (!can_reorder(m) || !is_per_channel(m, m[a]) || !is_per_channel(m, m[b])) return {};
  if (!is_small_offset(m, present_magnitudes_of(m[a]))) return {};
  return m[p] + (m[a] + m[b]);
}

constexpr bool has_channel_bias(Match& m) { return can_regroup(m) && is_per_channel(m, m[b]); }

/// A residual that cancels a large product leaves nothing of a bias that went first, so this rule
/// is off by default.
constexpr bool can_precede_residual(Match& m) {
  return has_channel_bias(m) && decides_no_ties(m) &&
         is_small_offset(m, present_magnitudes_of(m[b]));
}

/// The root's padding with that of `m[y]` added; empty if that cannot be.
constexpr Ints with_padding(Match& m) {
  const IntSpan pads = m[s]->traced;
  const Index rank = m[x].rank();
  const Index axes = rank - 2;
  if (!m.require(m[y]->attributes.as<ops::Pad>().mode == PadMode::constant &&
                     m[s]->has_integers() && are_within(pads, 0),
                 "the padding is not a constant border") ||
      !m.require(pads[0] + pads[1] + pads[rank] + pads[rank + 1] == 0,
                 "the batch or the channels are padded"))
    return {};
  Ints own = m.root()->attributes.as<Window>().pads;
  for (Index axis = 0; axis < axes; ++axis) {
    own[axis] += pads[2 + axis];
    own[axes + axis] += pads[rank + 2 + axis];
  }
  if (!m.require(are_within(own, 0), "the padding is too large")) return {};
  return own;
}

/// A convolution skips its own padding, whereas a zero times an infinite weight is NaN.
constexpr Var fold_pad_into_conv(Match& m) {
  const Ints pads = with_padding(m);
  if (pads.empty() || !may_skip_zeros(m, m[w], present_magnitudes_of(m[w]))) return {};
  auto conv = m.root()->attributes.as<ops::Conv>();
  conv.pads = pads;
  return m.graph().add(ops::conv, {m[x], m[w]}, conv);
}

constexpr Var fold_pad_into_pool(Match& m) {
  const Var root = m.root();
  const Ints pads = with_padding(m);
  if (pads.empty()) return {};
  auto pool = root->attributes.as<ops::Pool>();
  const bool was_padded = pool.is_padded();
  pool.pads = pads;
  if (pool.rounds_up) return m.decline("the pool keeps partial windows");
  for (Index axis = 0; axis < pool.axes(); ++axis)
    if (pool.dilations[axis] != 1 ||
        greater_of(pool.pad_before(axis), pool.pad_after(axis)) >= pool.window[axis])
      return m.decline("a window might hold only padding");
  if (root->is(ops::max_pool)) return m.graph().add(ops::max_pool, {m[x]}, pool);
  if (was_padded && !root->attributes.as<ops::AveragePool>().counts_padding)
    return m.decline("the pool's own padding does not count");
  return m.graph().add(ops::average_pool, {m[x]}, ops::AveragePool{pool, true});
}

inline constexpr auto weighted = once(as(p, node(is_product, varying(x), fixed(w))));
inline constexpr auto affine = either(weighted, once(weighted + fixed(b)));

// clang-format off
template <class = void>
inline constexpr auto folding = rule_set(
    rule("fold-batch-norm",
         node(ops::batch_norm, affine, fixed(any), fixed(any), fixed(any), fixed(any)),
         fold_batch_norm, Changes::rounding),
    rule("fold-output-scale", affine * fixed(s), fold_output_scale, Changes::rounding),
    rule("fold-output-divisor", affine / fixed(s), fold_output_scale, Changes::rounding),
    rule("fold-input-scale",
         node(is_product, once(as(y, either(varying(x) * fixed(s), varying(x) / fixed(s)))),
              fixed(w)),
         fold_input_scale, Changes::rounding),
    rule("merge-biases", once(any_product + fixed(a)) + fixed(b), merge_biases, Changes::rounding),
    rule("subtraction-as-bias", as(y, biased_product) - fixed(b),
         [](Match& m) { return has_channel_bias(m) ? m[y] + -m[b] : Var(); }),
    rule("bias-before-residual", once(any_product + varying(y)) + fixed(b), p + b + y,
         can_precede_residual, Changes::both),
    rule("pad-into-conv", node(ops::conv, as(y, node(ops::pad, x, s, 0)), w), fold_pad_into_conv),
    rule("pad-into-average-pool", node(ops::average_pool, as(y, node(ops::pad, x, s, 0))),
         fold_pad_into_pool),
    rule("pad-into-max-pool",
         node(ops::max_pool, as(y, node(ops::pad, x, s, -std::numeric_limits<double>::infinity()))),
         fold_pad_into_pool));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
