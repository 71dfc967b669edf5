// Checking the weights that a declared model is given.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/exec/frozen_plan.hpp>

namespace tenon::inline TENON_ISA::detail {

struct PortTable {
  Span<FrozenPort> ports;
  const Index* extents;
  const char* letters;

  std::string_view name(Index i) const {
    return {letters + ports[i].first_letter, static_cast<std::size_t>(ports[i].letters)};
  }
  IntSpan shape(Index i) const { return {extents + ports[i].first_extent, ports[i].rank}; }
};

/// `given` with its sparse weights in the form and the capacity that the model declares.
inline Weights with_sparse_weights_fitted(const PortTable& table, Weights given) {
  for (Index i = 0; i < table.ports.size(); ++i)
    if (const Index rank = table.ports[i].dense_rank; rank != 0)
      fit_sparse_weight(given, table.name(i), {table.shape(i).end(), rank}, table.shape(i));
  return given;
}

/// What the steps read on every call is copied, so that the caller's arrays no longer matter.
inline Array own_weight(const Array& given, const FrozenPort& port) {
  if (given.dtype() != port.dtype) return weight_as(port.dtype, given);
  return port.is_read_by_steps || given.is_borrowed() ? given.clone() : given;
}

/// `current` with the weights that `given` names replaced. Every problem is reported at once.
/// Entries that the model has no use for are passed over, as files hold such things, unless that
/// is all of them.
inline Vec<Array> merge_weights(const PortTable& table, Vec<Array> current, const Weights& given) {
  constexpr int most_listed = 20;
  std::string problems;
  int count = 0;
  const auto report = [&](Index i, const std::string& problem) {
    if (++count <= most_listed)
      problems += join("\n  '", table.name(i), "' (",
                       describe(table.ports[i].dtype, table.shape(i)), ") ", problem);
  };
  bool uses_any = given.empty() || table.ports.empty();
  current.resize(table.ports.size());
  for (Index i = 0; i < table.ports.size(); ++i) {
    const auto found = given.find(table.name(i));
    if (found == given.end()) {
      if (!current[i].has_value()) report(i, "is missing");
      continue;
    }
    uses_any = true;
    const Array& weight = found->second;
    if (is_accepted_as(weight, table.ports[i].dtype, table.shape(i)))
      current[i] = own_weight(weight, table.ports[i]);
    else report(i, "was given as " + describe(weight.dtype(), weight.shape()));
  }
  if (count > most_listed) problems += join("\n  and ", count - most_listed, " more");
  if (count > 0) fail("the weights do not fit the model:", problems);
  if (!uses_any) fail("the model has no weight '", given.begin()->first, "'");
  return current;
}

} // namespace tenon::inline TENON_ISA::detail
