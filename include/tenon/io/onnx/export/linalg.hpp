// Linear algebra in standard ONNX, which has only Det: the methods of
// core/numerics/factorizations.hpp as loops, each trip of which works on whole matrices.
#pragma once

#include <limits>

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/linalg.hpp>
#include <tenon/ops/sort.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

/// Runs `body(step, state)`, which gives the next state, once for each column of `state[0]`. The
/// step is a list of one int64, and counts down if `is_backward`.
template <class Body>
Vec<Var> for_each_column(Span<Var> state, bool is_backward, const Body& body) {
  return loop(extent_of(state[0], -1), state, {}, [&](Var trip, Span<Var> now, Span<Var>) {
    const Var step = is_backward ? extent_of(now[0], -1) - 1 - trip : as_vector(trip);
    Vec<Var> next{trip.graph().scalar(DType::boolean, true)};
    const Vec<Var> results = body(step, now);
    for (Index i = 0; i < results.size(); ++i)
      next.push_back(reshape(results[i], shape_of(now[i])));
    return next;
  });
}

/// Whether any element of each matrix is true, as [..., 1, 1].
inline Var any_in_matrix(Var truths) {
  return sum(cast(truths, DType::f32), {-2, -1}, Reduced::keep) > 0;
}

inline Var nan_where(Var has_failed, Var result) {
  return where(has_failed, std::numeric_limits<double>::quiet_NaN(), result);
}

/// Whether each matrix has an element on its diagonal that is not positive.
inline Var lacks_positive_diagonal(Var matrices) {
  return any_in_matrix(~(unsqueeze(diagonal(matrices), {-1}) > 0));
}

inline Var identity_like(Var matrices) {
  return expand(cast(diagonal_offsets(matrices) == 0, matrices.dtype()), shape_of(matrices));
}

/// x stretched along the leading axes of `other` too.
inline Var with_batches_of(Var x, Var other) {
  return expand(x, joined(x.graph(), {extents_of(other, 0, other.rank() - 2), Ints{1, 1}}));
}

/// Exchanges the rows (axis -2) or columns (-1) `step` and `other` [..., 1, 1] of each matrix.
inline Var exchanged(Var matrices, Index axis, Var step, Var other) {
  const Var places = coordinates(matrices, axis);
  const Var order = where(places == step, other, where(places == other, step, places));
  return gather_elements(matrices, expand(order, shape_of(matrices)), axis);
}

/// As `eliminate_rows`. It gives u, the new b, the sign as [..., 1, 1], and if `is_complete` the
/// identity with its columns exchanged as those of a were.
inline Vec<Var> eliminated(Var a, Var b, bool is_complete) {
  Vec<Var> start{a, b, with_batches_of(a.graph().scalar(a.dtype(), 1), a)};
  if (is_complete) start.push_back(identity_like(a));
  return for_each_column(start, false, [&](Var step, Span<Var> now) {
    const auto sizes_left = [&](Var values, Index axis) {
      return where(coordinates(values, axis) < step, -1, abs(values));
    };
    const auto largest = [&](Var values, Index axis) {
      return argmax(sizes_left(values, axis), axis, Reduced::keep);
    };
    Vec<Var> next = now;
    const Var best_row = largest(is_complete ? amax(sizes_left(now[0], -1), {-1}, Reduced::keep)
                                             : gather(now[0], step, -1),
                                 -2);
    for (Index i = 0; i < 2; ++i) next[i] = exchanged(now[i], -2, step, best_row);
    next[2] = where(best_row == step, now[2], -now[2]);
    if (is_complete) {
      const Var best_column = largest(gather(next[0], step, -2), -1);
      for (const Index i : {0, 3}) next[i] = exchanged(next[i], -1, step, best_column);
      next[2] = where(best_column == step, next[2], -next[2]);
    }
    const Var column = gather(next[0], step, -1);
    const Var pivot = gather(column, step, -2);
    const Var factors = column / where(pivot == 0, 1, pivot);
    const Var is_below = coordinates(column, -2) > step;
    for (Index i = 0; i < 2; ++i)
      next[i] = where(is_below, next[i] - factors * gather(next[i], step, -2), next[i]);
    return next;
  });
}

inline Vec<Var> substitution_as_loop(Span<Var> operands, Attributes attributes) {
  const bool is_lower = attributes.as<ops::SolveTriangular>().triangle == Triangle::lower;
  const Var a = operands[0];
  const Var x = for_each_column(
      {a, with_batches_of(operands[1], a)}, !is_lower, [&](Var step, Span<Var> now) {
        const Var column = gather(now[0], step, -1);
        const Var row = gather(now[1], step, -2) / gather(column, step, -2);
        const Var rows = coordinates(column, -2);
        const Var rest = where(is_lower ? rows > step : rows < step, now[1] - column * row, now[1]);
        return Vec<Var>{now[0], where(rows == step, row, rest)};
      })[1];
  return {nan_where(lacks_positive_diagonal(abs(a)), x)};
}

inline Vec<Var> solve_as_loops(Span<Var> operands, Attributes /*none*/) {
  const Var a = with_batches_of(operands[0], operands.back());
  const Var b = operands.size() == 1 ? identity_like(a) : with_batches_of(operands[1], a);
  const Vec<Var> reduced = eliminated(a, b, false);
  return {solve_triangular(reduced[0], reduced[1], Triangle::upper)};
}

inline Vec<Var> det_as_loop(Span<Var> operands, Attributes /*none*/) {
  const Vec<Var> reduced = eliminated(operands[0], slice(operands[0], -1, 0, 1), false);
  return {prod(diagonal(reduced[0]), {-1}) * squeeze(reduced[2], {-2, -1})};
}

inline Vec<Var> cofactors_as_loops(Span<Var> operands, Attributes /*none*/) {
  const Vec<Var> reduced = eliminated(operands[0], identity_like(operands[0]), true);
  const Var is_diagonal = diagonal_offsets(operands[0]) == 0;
  const Var pivots = unsqueeze(diagonal(reduced[0]), {-1});
  const Var others = prod(where(is_diagonal, 1, transpose(pivots)), {-1}, Reduced::keep);
  const Var unit = where(is_diagonal, 1, reduced[0] / where(pivots == 0, 1, pivots));
  const Var adjugate = solve_triangular(unit, reduced[1] * others * reduced[2], Triangle::upper);
  return {transpose(matmul(reduced[3], adjugate))};
}

inline Vec<Var> cholesky_as_loop(Span<Var> operands, Attributes /*none*/) {
  const Var l = for_each_column(operands, false, [](Var step, Span<Var> now) {
    const Var column = gather(now[0], step, -1);
    const Var part = column / sqrt(gather(column, step, -2));
    const Var columns = coordinates(now[0], -1);
    const Var rest = where(columns > step, now[0] - part * transpose(part), now[0]);
    return Vec<Var>{where(columns == step, part, rest)};
  })[0];
  return {nan_where(lacks_positive_diagonal(l), tril(l))};
}

/// The column u for which `I - u transpose(u)` clears `column` below row `step`.
inline Var reflector_for(Var column, Var step) {
  const Var rows = coordinates(column, -2);
  const Var is_clear = ~any_in_matrix((rows > step) & (column != 0));
  const Var part = where(rows < step, 0, column);
  const Var scaled = part / where(is_clear, 1, amax(abs(part), {-2}, Reduced::keep));
  const Var head = gather(scaled, step, -2);
  const Var length = sqrt(where(is_clear, 1, sum(scaled * scaled, {-2}, Reduced::keep)));
  const Var v = where(rows == step, head + where(head < 0, -length, length), scaled);
  return where(is_clear, 0, v / sqrt(length * (length + abs(head))));
}

inline Vec<Var> qr_as_loops(Span<Var> operands, Attributes /*none*/) {
  const Var a = operands[0];
  const auto reflected = [](Var x, Var u) { return x - u * matmul(transpose(u), x); };
  const Vec<Var> reduced = for_each_column({a, a}, false, [&](Var step, Span<Var> now) {
    const Var u = reflector_for(gather(now[0], step, -1), step);
    return Vec<Var>{reflected(now[0], u), where(coordinates(now[1], -1) == step, u, now[1])};
  });
  const Var q = for_each_column({identity_like(a), reduced[1]}, true, [&](Var step, Span<Var> now) {
    return Vec<Var>{reflected(now[0], gather(now[1], step, -1)), now[1]};
  })[0];
  return {q, triu(gather(reduced[0], range(extent_of(a, -1)), -2))};
}

/// Whether each element off the diagonal is large enough to change that.
inline Var needs_rotation(Var a) {
  const Var sizes = abs(unsqueeze(diagonal(a), {-1}));
  return (abs(a) > min(sizes, transpose(sizes)) * epsilon_of(a.dtype())) &
         (diagonal_offsets(a) != 0);
}

/// One round of `find_eigenvectors`, for the matrices and their vectors so far.
inline Vec<Var> jacobi_round(Var round, Span<Var> now, Span<Var> /*constants*/) {
  const Var a = now[0];
  const Var places = coordinates(a, -1);
  const Var partners = mod(round - places, extent_of(a, -1));
  const Var is_pair = (coordinates(a, -2) == partners) & (diagonal_offsets(a) != 0);
  const Var off = sum(where(is_pair & needs_rotation(a), a, 0), {-2}, Reduced::keep);
  const Var own = unsqueeze(diagonal(a), {-2});
  const Var ratio = (gather(own, partners, -1) - own) / where(off == 0, 1, off * 2);
  const Var is_negative = where(ratio == 0, places > partners, ratio < 0);
  const Var size = 1 / (abs(ratio) + sqrt(ratio * ratio + 1));
  const Var tangent = where(off == 0, 0, where(is_negative, -size, size));
  const Var cosine = 1 / sqrt(tangent * tangent + 1);
  const auto rotated = [&](Var x) {
    return reshape((x - gather(x, partners, -1) * tangent) * cosine, shape_of(x));
  };
  const Var next =
      reshape(mirrored(where(is_pair, 0, rotated(transpose(rotated(a))))), shape_of(a));
  return {sum(cast(needs_rotation(next), DType::f32)) > 0, next, rotated(now[1])};
}

inline Vec<Var> eigh_as_loop(Span<Var> operands, Attributes /*none*/) {
  const Var a = mirrored(operands[0]);
  const Var has_failed = any_in_matrix(is_nan(a) | is_inf(a));
  const Vec<Var> turned = loop(extent_of(a, -1) * max_jacobi_sweeps,
                               {where(has_failed, 0, a), identity_like(a)}, {}, jacobi_round);
  const Var values = unsqueeze(diagonal(turned[0]), {-2});
  const Var order = argsort(values);
  const auto ordered = [&](Var x) {
    return nan_where(has_failed, gather_elements(x, expand(order, shape_of(x)), -1));
  };
  return {squeeze(ordered(values), {-2}), ordered(turned[1])};
}

template <Vec<Var> (*Build)(Span<Var>, Attributes)> Names write_as_loops(const NodeExport& e) {
  return e.composed(Build);
}

/// ONNX Runtime has no Det of doubles.
inline Names write_det(const NodeExport& e) {
  return e.node.dtype == DType::f32 ? e.with({}) : e.composed(det_as_loop);
}

inline constexpr Export linalg_exports[] = {
    {&ops::solve, {}, 0, write_as_loops<solve_as_loops>},
    {&ops::solve_triangular, {}, 0, write_as_loops<substitution_as_loop>},
    {&ops::inverse, {}, 0, write_as_loops<solve_as_loops>},
    {&ops::det, "Det", 0, write_det},
    {&ops::cofactors, {}, 0, write_as_loops<cofactors_as_loops>},
    {&ops::cholesky, {}, 0, write_as_loops<cholesky_as_loop>},
    {&ops::qr, {}, 0, write_as_loops<qr_as_loops>},
    {&ops::eigh, {}, 0, write_as_loops<eigh_as_loop>},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
