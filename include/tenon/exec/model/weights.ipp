#pragma once

#include <tenon/core/compiler/cold.hpp>
#include <tenon/exec/model/weights.hpp>
#include <tenon/exec/sparse_weights.hpp>
#include <tenon/ir/match_weights.hpp>
#include <tenon/rewrite/rules/safe_folding.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Weights with_sparse_weights_fitted(const PortTable& table, Weights given) {
  for (Index i = 0; i < table.ports.size(); ++i)
    if (table.ports[i].dense_rank != 0)
      fit_sparse_weight(given, table.name(i), table.dense_shape(i), table.shape(i));
  return given;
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

TENON_DECL void require_foldable(const PortTable& table, Span<FoldedNorm> norms,
                                 Span<Array> weights) {
  run_cold([&] {
    for (const FoldedNorm& norm : norms)
      if (const std::string_view fault = fault_in_folded(norm, weights); !fault.empty())
        fail(ErrorKind::unsupported, "the batch norm of '", table.name(norm.variance),
             "' was folded during compilation, but with these weights ", fault,
             "; compile it with Model<net, {.rewrites = {.may_change_rounding = false}}>, and give "
             "that option to your own passes too");
  });
}

inline Vec<WeightSlot> weight_slots(const PortTable& table, Span<Array> current) {
  Vec<WeightSlot> slots;
  for (Index i = 0; i < table.ports.size(); ++i)
    slots.push_back({table.name(i), table.ports[i].dtype, table.shape(i),
                     current.empty() ? Array() : current[i], true});
  return slots;
}

inline LoadedWeights with_copies_of(Span<Array> matched, Span<WeightSlot> slots) {
  LoadedWeights loaded;
  for (Index i = 0; i < slots.size(); ++i) {
    const Array& given = matched[i];
    if (!given.has_value()) loaded.params.push_back(slots[i].value);
    else if (given.dtype() == slots[i].dtype) loaded.params.push_back(given.clone());
    else loaded.params.push_back(weight_as(slots[i].dtype, given));
    loaded.addresses.push_back(loaded.params.back().data());
  }
  return loaded;
}

TENON_DECL LoadedWeights merge_weights(const PortTable& table, Span<Array> current,
                                       const Weights& given) {
  const Vec<WeightSlot> slots = weight_slots(table, current);
  return with_copies_of(match_weights(slots, given), slots);
}

TENON_DECL LoadedWeights merge_noted_weights(const PortTable& table, Span<Array> current,
                                             const Weights& given) {
  const Vec<WeightSlot> slots = weight_slots(table, current);
  return with_copies_of(match_weights(slots, table.weight_notes, given), slots);
}

} // namespace tenon::inline TENON_ABI::detail
