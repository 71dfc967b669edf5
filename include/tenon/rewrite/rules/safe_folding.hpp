// When a factor or an offset may be moved into a product's weights: if nothing then overflows,
// underflows or cancels that does not as it is written.
#pragma once

#include <tenon/rewrite/rules/magnitudes.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// A folded factor multiplies each term of a sum, which might have cancelled before it was scaled.
inline constexpr double most_gain = 0x1p16;
/// An offset that is scaled apart from what it cancels leaves its own rounding error behind. This
/// keeps that to 6e-5.
inline constexpr double most_offset = 1024;

constexpr bool is_small_offset(Match& m, const Magnitudes& offset) {
  return m.require(offset.is_unknown() || offset.is_at_most(most_offset),
                   "a large offset would cancel");
}

/// Weights that are not known yet take only a factor that cannot make them overflow.
constexpr bool scaling_keeps_range(Match& m, Var weight, const Magnitudes& factor) {
  if (m.options().may_change_special_values) return true;
  if (!m.require(!factor.is_unknown(), "the factor is not known yet") ||
      !m.require(factor.is_at_most(most_gain) && factor.is_normal(), "the factor is extreme"))
    return false;
  const Magnitudes weights = present_magnitudes_of(weight);
  const bool is_certain = !weights.is_unknown() && m.options().may_read_weights;
  return m.require(is_certain || (factor.greatest <= 1 && factor.least * most_gain >= 1),
                   "the weights are not known yet") &&
         m.require(weights.is_unknown() || weights.times(factor).is_normal(),
                   "the scaled weights would leave the range");
}

/// One statistic of a batch norm, channel by channel.
constexpr Var stored_statistic(Var norm, Index position) {
  Var value = norm.operand(position);
  while (value->is(ops::reshape) || value->is(ops::expand) ||
         (value->is(ops::cast) && is_floating(value.operand(0).dtype())))
    value = value.operand(0);
  return value;
}

/// How far a batch norm's statistics may go for it to be folded.
struct FoldingLimits {
  double gain;
  double offset;
};

/// Why a batch norm should not be folded into weights of those magnitudes; empty if it may be.
/// Trained networks have channels whose factor is all but zero, so only the layer as a whole must
/// be far from underflow. Each statistic is called with a channel's number.
constexpr const char* fault_in_folding(Index channels, const auto& scale, const auto& mean,
                                       const auto& variance, double epsilon,
                                       const Magnitudes& weights, FoldingLimits limits) {
  // These are squares, as there is no root during compilation.
  double greatest_factor = 0;
  for (Index channel = 0; channel < channels; ++channel) {
    const double spread = variance(channel) + epsilon;
    if (!(spread > 0)) return "a channel has no spread";
    const double factor = scale(channel) * scale(channel) / spread;
    if (!(factor <= limits.gain * limits.gain)) return "the factor is extreme";
    if (!(mean(channel) * mean(channel) * factor <= limits.offset * limits.offset))
      return "a large mean would cancel";
    greatest_factor = greater_of(greatest_factor, factor);
  }
  const double greatest = weights.greatest * weights.greatest * greatest_factor;
  constexpr double widest = std::numeric_limits<float>::max();
  const bool fits =
      weights.is_bounded() && greatest < widest && (greatest == 0 || greatest * widest > 1);
  return weights.is_unknown() || fits ? "" : "the scaled weights would leave the range";
}

/// The same for a node. A batch norm is made to bring its product to a size of about one, so it is
/// folded unless its statistics are at hand and say otherwise; a `Model` checks them at load.
constexpr const char* fault_in_folding(Var norm, Var weight) {
  const Var scale = stored_statistic(norm, 1);
  const Var mean = stored_statistic(norm, 3);
  const Var variance = stored_statistic(norm, 4);
  for (const Var statistic : {scale, mean, variance})
    if (!StoredElements(statistic).exist()) return "";
  const auto reader = [](Var statistic) {
    return [=](Index channel) { return StoredElements(statistic)[channel % statistic->size()]; };
  };
  return fault_in_folding(norm.operand(1)->size(), reader(scale), reader(mean), reader(variance),
                          norm->attributes.as<ops::BatchNorm>().epsilon,
                          present_magnitudes_of(weight), {most_gain, most_offset});
}

/// The weight of the product that a batch norm follows, perhaps after a bias; none if there is
/// none.
constexpr Var weight_before(Var norm) {
  Vec<Var> candidates{norm.operand(0)};
  if (norm.operand(0)->is(ops::add)) candidates = operands_of(norm.operand(0));
  for (const Var product : candidates)
    if (is_product(*product->op)) return product.operand(1);
  return {};
}

} // namespace tenon::inline TENON_ABI::detail::rules
