// Shapes and coordinates for operators that are composed from others. All work on symbolic extents.
#pragma once

#include <tenon/ops/range.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr Var as_vector(Var x) { return x.rank() == 1 ? x : reshape(x, IntSpan{-1}); }

/// Extents given as numbers, or as lists that the graph computes.
class Extents {
public:
  constexpr Extents() = default;
  constexpr Extents(Index extent) : numbers_{extent} {}
  constexpr Extents(Ints extents) : numbers_(static_cast<Ints&&>(extents)) {}
  constexpr Extents(Var list) : list_(list) {}

  constexpr Var in(Graph& graph) const {
    return list_.has_value() ? as_vector(list_) : graph.integers(numbers_);
  }

private:
  Ints numbers_;
  Var list_;
};

constexpr Var joined(Graph& graph, Span<Extents> parts) {
  Vec<Var> lists;
  for (const Extents& part : parts)
    if (const Var list = part.in(graph); list.extent(0) != 0) lists.push_back(list);
  if (lists.empty()) return graph.integers({});
  return lists.size() == 1 ? lists[0] : concat(lists, 0);
}

constexpr Var reshape_to(Var x, Span<Extents> parts) {
  const Var shape = joined(x.graph(), parts);
  return shape->is_traced && must_equal(shape->traced, x.shape()) ? x : reshape(x, shape);
}

/// x's extents from axis `first` to just before `last`.
constexpr Var extents_of(Var x, Index first, Index last) {
  const IntSpan extents = x.shape().first(last).from(first);
  if (is_static(extents)) return x.graph().integers(extents);
  return extents.size() == x.rank() ? shape_of(x) : slice(shape_of(x), 0, first, last);
}

constexpr Var count_of(Var x, Index first, Index last) {
  return extent_product(x, iota(first, last));
}

/// x's shape with the extent on `axis` replaced by any number of others.
constexpr Var shape_with(Var x, Index axis, Span<Extents> replacement) {
  Graph& graph = x.graph();
  return joined(graph, {extents_of(x, 0, axis), joined(graph, replacement),
                        extents_of(x, axis + 1, x.rank())});
}

/// Shapes a vector to run along `axis` of a tensor of that rank.
constexpr Var along(Var vector, Index axis, Index rank) {
  return unsqueeze(vector, iota(1, rank - axis));
}

/// The coordinate on one axis of each element of x, to be broadcast.
constexpr Var coordinates(Var x, Index axis) {
  return along(range(extent_of(x, axis)), absolute_axis(axis, x.rank()), x.rank());
}

constexpr bool has_fault(Var x) { return !fault_of(x.graph()).empty(); }

/// Whether `condition` holds. If not, `user` refuses the operands as a shape rule would.
constexpr bool check_that(bool condition, std::string_view user, std::string_view fault,
                          Span<Var> operands) {
  if (!condition) internals(operands[0].graph()).refuse(user, fault, operands);
  return !has_fault(operands[0]);
}

/// Makes `axis` absolute, or reports on behalf of `user` that x does not have it.
constexpr bool check_axis(std::string_view user, Var x, Index& axis) {
  axis = absolute_axis(axis, x.rank());
  return check_that(axis >= 0 && axis < x.rank(), user, "axis is out of range", {x});
}

} // namespace tenon::inline TENON_ABI::detail
