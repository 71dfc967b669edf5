// Diagonals and triangles of the matrices on a tensor's last two axes, and products of vectors.
#pragma once

#include <tenon/ops/arrange.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// How far each element of a matrix lies above its diagonal.
constexpr Var diagonal_offsets(Var matrices) {
  const Var columns = coordinates(matrices, -1);
  return columns - coordinates(matrices, -2);
}

/// Zeros the elements that lie below, or else above, the diagonal at `offset`, a scalar.
constexpr Var triangle_of(Var x, Var offset, bool is_upper) {
  if (!check_that(x.rank() >= 2, is_upper ? "triu" : "tril", "needs matrices", {x})) return x;
  const Var offsets = diagonal_offsets(x);
  const Var is_kept = is_upper ? offsets >= offset : offsets <= offset;
  return where(is_kept, x, x.graph().scalar(x.dtype(), 0));
}

/// The symmetric matrices that have the lower triangles of x.
constexpr Var mirrored(Var x) {
  const Var is_lower = diagonal_offsets(x) <= 0;
  return where(is_lower, x, transpose(x));
}

} // namespace detail

/// Zeros the elements above the diagonal, or above the one that lies `offset` higher: `tril(a)`.
constexpr Var tril(Var x, Index offset = 0) {
  return detail::triangle_of(x, x.graph().scalar(DType::i64, offset), false);
}
TENON_TYPED(tril, (Index Offset = 0), Offset)

/// Zeros the elements below it: `triu<1>(a)` zeros the diagonal too.
constexpr Var triu(Var x, Index offset = 0) {
  return detail::triangle_of(x, x.graph().scalar(DType::i64, offset), true);
}
TENON_TYPED(triu, (Index Offset = 0), Offset)

/// The diagonal, or the one that lies `offset` higher: `diagonal(x)` of [8, 3, 3] is [8, 3].
constexpr Var diagonal(Var x, Index offset = 0) {
  using namespace detail;
  if (!check_that(x.rank() >= 2, "diagonal", "needs matrices", {x})) return x;
  if (offset > 0) x = slice(x, -1, offset);
  if (offset < 0) x = slice(x, -2, -offset);
  const Index batch = x.rank() - 2;
  const Var rows = extent_of(x, batch);
  const Var columns = extent_of(x, batch + 1);
  const Var flat = reshape_to(x, {extents_of(x, 0, batch), rows * columns});
  const Var step = columns + 1;
  const Var end = min(rows, columns) * step;
  Graph& graph = x.graph();
  return graph.add(ops::slice, {flat, graph.integers({0}), end, graph.integers({batch}), step});
}
TENON_TYPED(diagonal, (Index Offset = 0), Offset)

/// The square matrix that has x on its diagonal: `diag_embed(x)` of [8, 3] is [8, 3, 3].
constexpr Var diag_embed(Var x) {
  if (!detail::check_that(x.rank() >= 1, "diag_embed", "needs vectors", {x})) return x;
  const Var places = range(detail::extent_of(x, x.rank() - 1));
  const Var is_diagonal = unsqueeze(places, {1}) == places;
  const Var row = unsqueeze(x, {-2});
  return where(is_diagonal, row, x.graph().scalar(x.dtype(), 0));
}
TENON_TYPED_PLAIN(diag_embed)

/// The sum of the diagonal: `trace(x)` of [8, 3, 3] is [8].
constexpr Var trace(Var x) { return sum(diagonal(x), {-1}); }
TENON_TYPED_PLAIN(trace)

/// Each element of a times each of b: `outer(a, b)` of [8, 2] and [3] is [8, 2, 3].
constexpr Var outer(Var a, Var b) {
  if (!detail::check_that(a.rank() >= 1 && b.rank() >= 1, "outer", "needs vectors", {a, b}))
    return a;
  const Var column = unsqueeze(a, {-1});
  return column * unsqueeze(b, {-2});
}
TENON_TYPED_PLAIN(outer)

/// The cross product along the last axis, whose extent is 3: `cross(a, b)`.
constexpr Var cross(Var a, Var b) {
  const bool fit = a.rank() >= 1 && b.rank() >= 1 && a.extent(-1) == 3 && b.extent(-1) == 3;
  if (!detail::check_that(fit, "cross", "needs vectors of 3 elements", {a, b}) ||
      !detail::check_that(a.dtype() == b.dtype(), "cross", "element types differ", {a, b}))
    return a;
  const Vec<Var> u = split(detail::at_least_single(a), -1, {3});
  const Vec<Var> v = split(detail::at_least_single(b), -1, {3});
  Vec<Var> parts;
  for (Index i = 1; i <= 3; ++i) {
    const Var forward = u[i % 3] * v[(i + 1) % 3];
    parts.push_back(forward - u[(i + 1) % 3] * v[i % 3]);
  }
  return cast(concat(parts, -1), a.dtype());
}
TENON_TYPED_PLAIN(cross)

} // namespace tenon::inline TENON_ABI
