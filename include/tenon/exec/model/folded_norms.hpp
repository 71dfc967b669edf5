// A declared model folds its batch norms before it has their statistics, so it checks them at load.
//
// Folding only moves roundings about, unless a number leaves the range of its type. No other plan
// is there to fall back on, so such weights are refused.
#pragma once

#include <tenon/ops/views.hpp>
#include <tenon/rewrite/rules/safe_folding.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The weights of one batch norm.
struct FoldedNorm {
  Index weight = 0; ///< of its product; `no_node` if that is not a weight as it is stored
  Index scale = 0;
  Index mean = 0;
  Index variance = 0;
  double epsilon = 0;

  constexpr bool has_statistics() const {
    return scale != no_node && mean != no_node && variance != no_node;
  }

  /// From nodes of `declared` to positions among the weights of `planned`.
  constexpr FoldedNorm renumbered(const Graph& declared, const Graph& planned) const {
    const auto position = [&](NodeId own) {
      const NodeId id = declared[own].is(ops::param) ? planned.find(declared[own].name) : no_node;
      return id == no_node ? no_node : planned[id].payload;
    };
    return {position(weight), position(scale), position(mean), position(variance), epsilon};
  }
};

/// The batch norms of `declared` that `simplified` has folded.
constexpr Vec<FoldedNorm> folded_norms(Graph& declared, const Graph& simplified) {
  Vec<Hash> kept;
  for (NodeId id = 0; id < simplified.size(); ++id)
    if (simplified[id].is(ops::batch_norm))
      kept.push_back(simplified[simplified[id].operands[4]].hash);
  Vec<FoldedNorm> folded;
  for (NodeId id = 0; id < declared.size(); ++id) {
    if (!declared[id].is(ops::batch_norm)) continue;
    const Var norm(declared, id);
    Var weight = rules::weight_before(norm);
    if (!weight.has_value() || kept.contains(norm.operand(4)->hash)) continue;
    while (is_view(declared[weight.id()]) || weight->is_sparse()) weight = weight.operand(0);
    folded.push_back({weight.id(), rules::stored_statistic(norm, 1).id(),
                      rules::stored_statistic(norm, 3).id(), rules::stored_statistic(norm, 4).id(),
                      norm->attributes.as<ops::BatchNorm>().epsilon});
  }
  return folded;
}

/// Why the fold would change the result by more than rounding; empty if it would not.
[[gnu::cold]] inline std::string_view fault_in_folded(const FoldedNorm& norm, Span<Array> weights) {
  // With this much room, a sum of scaled terms overflows only if the unscaled ones are huge too.
  constexpr double widest = 0x1p64;
  const Array& scale = weights[norm.scale];
  if (scale.dtype() == DType::f64 || scale.size() == 0) return {};
  // What is NaN as it is written is NaN when folded too, so such a number is passed over.
  const auto reader = [](const Array& statistic, double least) {
    return [&statistic, least](Index channel) {
      const auto value = statistic.get<double>(channel % statistic.size());
      return value >= least ? value : 1;
    };
  };
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  const auto scales = reader(scale, lowest);
  const auto variances = reader(weights[norm.variance], -norm.epsilon);
  // Training can leave a whole layer dead, with weights that may as well underflow.
  constexpr double least_live_variance = 0x1p-48;
  bool is_live = false;
  for (Index channel = 0; channel < scale.size(); ++channel)
    is_live = is_live || scales(channel) * scales(channel) * variances(channel) >
                             least_live_variance * (variances(channel) + norm.epsilon);
  rules::Magnitudes magnitudes{rules::Magnitudes::State::unknown};
  if (norm.weight != no_node && weights[norm.weight].dtype() == DType::f32) {
    const auto found = rules::StoredElements::of_floats(weights[norm.weight]);
    if (found.is_bounded() && (is_live || found.greatest > widest)) magnitudes = found;
  }
  return rules::fault_in_folding(scale.size(), scales, reader(weights[norm.mean], lowest),
                                 variances, norm.epsilon, magnitudes, {widest, widest});
}

} // namespace tenon::inline TENON_ABI::detail
