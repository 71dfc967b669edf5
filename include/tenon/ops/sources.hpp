// Tensors that are made from sizes or from class numbers.
#pragma once

#include <tenon/ops/matrices.hpp>

namespace tenon::inline TENON_ABI {

/// Ones on the diagonal and zeros elsewhere: `eye(g, DType::f32, 3, 3)`.
constexpr Var eye(Graph& graph, DType dtype, Index rows, Index columns) {
  const Var blank = expand(graph.scalar(dtype, 0), IntSpan{rows, columns});
  return detail::has_fault(blank) ? blank : cast(detail::diagonal_offsets(blank) == 0, dtype);
}

/// `start`, `start + step`, and so on, stopping before `limit`: `arange(g, DType::f32, 0, 5)`.
constexpr Var arange(Graph& graph, DType dtype, Index start, Index limit, Index step = 1) {
  const Var first = graph.scalar(DType::i64, start);
  const Var last = graph.scalar(DType::i64, limit);
  return cast(range(first, last, graph.scalar(DType::i64, step)), dtype);
}

/// `count` evenly spaced numbers, which begin and end with exactly the scalars `first` and `last`.
constexpr Var linspace(Var first, Var last, Index count) {
  const bool are_real = is_floating(first.dtype()) && first.rank() + last.rank() == 0;
  if (!detail::check_that(are_real, "linspace", "needs floating-point scalars", {first, last}) ||
      !detail::check_that(count >= 0, "linspace", "count is negative", {first, last}))
    return first;
  const Var places = arange(first.graph(), DType::f64, 0, count);
  const Var start = cast(first, DType::f64);
  const Var end = cast(last, DType::f64);
  const Index gaps = detail::greater_of<Index>(count - 1, 1);
  const Var between = places * ((end - start) / gaps) + start;
  return cast(where(places == gaps, end, between), first.dtype());
}

namespace detail {

/// Whether each of `classes` numbers, along a new `axis`, is the one that `indices` hold.
constexpr Var is_each_class(Var indices, Var classes, Index axis) {
  const Var numbers = along(range(classes), axis, indices.rank() + 1);
  return unsqueeze(indices, {axis}) == numbers;
}

constexpr Var counted_from_start(Var indices, Var extent) {
  const Var wrapped = indices + extent;
  return where(indices < 0, wrapped, indices);
}

} // namespace detail

/// Along a new last axis, 1 at each index and 0 elsewhere: `one_hot<10>(labels)` of [8] is [8, 10].
/// A negative index counts from the end, and one out of range gives only zeros.
constexpr Var one_hot(Var indices, Index classes, DType dtype = DType::f32) {
  if (!detail::check_that(is_integer(indices.dtype()), "one_hot", "needs integers", {indices}) ||
      !detail::check_that(classes > 0, "one_hot", "needs at least one class", {indices}))
    return indices;
  const Var count = indices.graph().scalar(DType::i64, classes);
  const Var numbers = detail::counted_from_start(cast(indices, DType::i64), count);
  return cast(detail::is_each_class(numbers, count, indices.rank()), dtype);
}
TENON_TYPED(one_hot, (Index Classes, Element T = float), Classes, dtype_of<T>)

} // namespace tenon::inline TENON_ABI
