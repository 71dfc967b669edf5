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

/// A batch norm is made to bring its product to a size of about one, so it is folded unless its
/// statistics are at hand and say otherwise. Trained networks have channels whose factor is all but
/// zero, so only the layer as a whole must be far from underflow.
constexpr bool normalising_keeps_range(Match& m, Var norm, Var weight) {
  const Var scale = stored_statistic(norm, 1);
  const Var mean = stored_statistic(norm, 3);
  const Var variance = stored_statistic(norm, 4);
  for (const Var statistic : {scale, mean, variance})
    if (!StoredElements(statistic).exist()) return true;
  // These are squares, as there is no root during compilation.
  double greatest_factor = 0;
  for (Index channel = 0; channel < norm.operand(1)->size(); ++channel) {
    const auto at = [&](Var statistic) {
      return StoredElements(statistic)[channel % statistic->size()];
    };
    const double spread = at(variance) + norm->attributes.as<ops::BatchNorm>().epsilon;
    if (!m.require(spread > 0, "a channel has no spread")) return false;
    const double factor = at(scale) * at(scale) / spread;
    if (!m.require(factor <= most_gain * most_gain, "the factor is extreme") ||
        !m.require(at(mean) * at(mean) * factor <= most_offset * most_offset,
                   "a large mean would cancel"))
      return false;
    greatest_factor = greater_of(greatest_factor, factor);
  }
  const Magnitudes weights = present_magnitudes_of(weight);
  const double greatest = weights.greatest * weights.greatest * greatest_factor;
  constexpr double widest = std::numeric_limits<float>::max();
  return m.require(weights.is_unknown() || (weights.is_bounded() && greatest < widest &&
                                            (greatest == 0 || greatest * widest > 1)),
                   "the scaled weights would leave the range");
}

} // namespace tenon::inline TENON_ABI::detail::rules
