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
/// Entries that the model has no use for are treated as by `Graph::set_weights`.
inline Vec<Array> merge_weights(const PortTable& table, Vec<Array> current, const Weights& given) {
  constexpr int most_listed = 20;
  std::string problems;
  int count = 0;
  const auto report = [&](Index i, const std::string& problem) {
    if (++count <= most_listed)
      problems += join("\n  '", table.name(i), "' (",
                       describe(table.ports[i].dtype, table.shape(i)), ") ", problem);
  };
  Weights unused = given;
  bool is_whole = true;
  current.resize(table.ports.size());
  for (Index i = 0; i < table.ports.size(); ++i) {
    const auto found = given.find(table.name(i));
    if (found == given.end()) {
      if (!current[i].has_value()) report(i, "is missing");
      is_whole = false;
      continue;
    }
    unused.erase(found->first);
    const Array& weight = found->second;
    if (is_accepted_as(weight, table.ports[i].dtype, table.shape(i)))
      current[i] = own_weight(weight, table.ports[i]);
    else report(i, "was given as " + describe(weight.dtype(), weight.shape()));
  }
  if (count > most_listed) problems += join("\n  and ", count - most_listed, " more");
  if (count > 0 && !is_whole) {
    // A missing weight is often there under another name.
    int listed = 0;
    for (const auto& [name, value] : unused)
      if (++listed <= most_listed)
        problems += join("\n  '", name, "' (", describe(value.dtype(), value.shape()),
                         ") was given, but the model has no such weight");
    if (listed > most_listed) problems += join("\n  and ", listed - most_listed, " more");
  }
  if (count > 0) fail("the weights do not fit the model:", problems);
  if (!is_whole && !unused.empty()) fail("the model has no weight '", unused.begin()->first, "'");
  return current;
}

} // namespace tenon::inline TENON_ISA::detail
