// Checking the weights that a declared model is given.
#pragma once

#include <tenon/exec/model/static_plan.hpp>
#include <tenon/ir/match_weights.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PortTable {
  Span<StaticPort> ports;
  const Index* extents;
  const char* letters;
  std::string_view weight_notes;

  constexpr std::string_view name(Index i) const {
    return {letters + ports[i].first_letter, static_cast<std::size_t>(ports[i].letters)};
  }
  constexpr IntSpan shape(Index i) const {
    return {extents + ports[i].first_extent, ports[i].rank};
  }
  /// For a sparse weight's values, the shape of the tensor that they stand for.
  constexpr IntSpan dense_shape(Index i) const {
    return ports[i].dense_rank == 0 ? shape(i) : IntSpan(shape(i).end(), ports[i].dense_rank);
  }
};

/// `given` with its sparse weights in the form and the capacity that the model declares.
inline Weights with_sparse_weights_fitted(const PortTable& table, Weights given) {
  for (Index i = 0; i < table.ports.size(); ++i)
    if (table.ports[i].dense_rank != 0)
      fit_sparse_weight(given, table.name(i), table.dense_shape(i), table.shape(i));
  return given;
}

/// A copy, so that the caller's arrays no longer matter: the next load packs every weight again.
inline Array own_weight(const Array& given, DType dtype) {
  return given.dtype() == dtype ? given.clone() : weight_as(dtype, given);
}

[[gnu::cold]] inline void require_foldable(const PortTable& table, Span<FoldedNorm> norms,
                                           Span<Array> weights) {
  for (const FoldedNorm& norm : norms)
    if (const std::string_view fault = fault_in_folded(norm, weights); !fault.empty())
      fail(ErrorKind::unsupported, "the batch norm of '", table.name(norm.variance),
           "' was folded during compilation, but with these weights ", fault,
           "; compile it with Model<net, {.rewrites = {.may_change_rounding = false}}>, and give "
           "that option to your own passes too");
}

/// `current` with the weights that `given` names replaced. Every problem is reported at once.
template <bool HasNotes>
Vec<Array> merge_weights(const PortTable& table, Vec<Array> current, const Weights& given) {
  keep_stores();
  current.resize(table.ports.size());
  Vec<WeightSlot> slots;
  for (Index i = 0; i < current.size(); ++i)
    slots.push_back({table.name(i), table.ports[i].dtype, table.shape(i), current[i], true});
  const Vec<Array> matched =
      HasNotes ? match_weights(slots, table.weight_notes, given) : match_weights(slots, given);
  for (Index i = 0; i < current.size(); ++i)
    if (matched[i].has_value()) current[i] = own_weight(matched[i], table.ports[i].dtype);
  return current;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
