// Linear algebra on the matrices of a tensor's last two axes. A matrix that has no solution gives
// NaN in every element of its result, and never an error. 16-bit floats are computed in float32.
#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/matrices.hpp>
#include <tenon/ops/reference/linalg.hpp>

namespace tenon::inline TENON_ABI {

/// Which half of a matrix is read, with its diagonal.
enum class Triangle : bool { upper, lower };

namespace ops {

struct SolveTriangular {
  Triangle triangle = {};
  TENON_ATTRIBUTES(triangle)
};

} // namespace ops

namespace detail {

constexpr void infer_linalg(Inference& in, MatrixFunction function) {
  const DType dtype = in[0].dtype;
  const IntSpan a = in[0].shape;
  if (!require_floating(in) || !require_same_dtype(in, in.count()) ||
      !in.require(!is_half_type(dtype), "needs float32 or float64") ||
      !in.require(a.size() >= 2, "needs matrices"))
    return;
  const Index rows = a[a.size() - 2];
  const IntSpan batch = batch_shape(a);
  if (function == MatrixFunction::qr) {
    if (!in.require(!is_static({rows, a.back()}) || rows >= a.back(), "has more columns than rows"))
      return;
    in.result(dtype, a);
    return in.result(dtype, concatenated(batch, {a.back(), a.back()}));
  }
  if (!in.require(may_equal(rows, a.back()), "needs square matrices")) return;
  if (function == MatrixFunction::det) return in.result(dtype, batch);
  if (function == MatrixFunction::eigh) in.result(dtype, a.first(a.size() - 1));
  Ints shape = a;
  if (in.count() == 1 || require_product_shape(in, shape)) in.result(dtype, shape);
}

constexpr bool pad_linalg(Padding& in) { return is_static(in[0].shape.from(in[0].rank() - 2)); }

constexpr bool spell_solve_triangular(Spelling& out) {
  const bool is_lower = out.node.attributes.as<ops::SolveTriangular>().triangle == Triangle::lower;
  return out.call("solve_triangular", is_lower ? "Triangle::lower" : "Triangle::upper");
}

template <MatrixFunction F> constexpr Op linalg_op(std::string_view name) {
  constexpr bool is_triangular = F == MatrixFunction::solve_triangular;
  return built_in({.name = name,
                   .min_operands = F <= MatrixFunction::solve_triangular ? 2 : 1,
                   .attributes = is_triangular ? fields_of<ops::SolveTriangular> : "",
                   .infer = [](Inference& in) { infer_linalg(in, F); },
                   .reference = [](const Call& call) { reference_linalg(F, call); },
                   .padding = pad_linalg,
                   .spell = is_triangular ? spell_solve_triangular : spell_as_defined});
}

} // namespace detail

namespace ops {

// The first two take (a, b), whose axes before the last two broadcast. `qr` takes no matrix that
// has more columns than rows.
inline constexpr Op solve = detail::linalg_op<detail::MatrixFunction::solve>("solve");
inline constexpr Op solve_triangular =
    detail::linalg_op<detail::MatrixFunction::solve_triangular>("solve_triangular");
inline constexpr Op inverse = detail::linalg_op<detail::MatrixFunction::inverse>("inverse");
inline constexpr Op det = detail::linalg_op<detail::MatrixFunction::det>("det");
inline constexpr Op cofactors = detail::linalg_op<detail::MatrixFunction::cofactors>("cofactors");
inline constexpr Op cholesky = detail::linalg_op<detail::MatrixFunction::cholesky>("cholesky");
inline constexpr Op qr = detail::linalg_op<detail::MatrixFunction::qr>("qr");
inline constexpr Op eigh = detail::linalg_op<detail::MatrixFunction::eigh>("eigh");

} // namespace ops

/// What `qr` gives.
template <class Q = Var, class R = Q> struct Qr {
  Q q;
  R r;
};

/// What `eigh` gives.
template <class Values = Var, class Vectors = Values> struct Eigh {
  Values values;
  Vectors vectors;
};

namespace detail {

/// In the order of `MatrixFunction`.
inline constexpr const Op* linalg_ops[] = {
    &ops::solve,     &ops::solve_triangular, &ops::inverse, &ops::det,
    &ops::cofactors, &ops::cholesky,         &ops::qr,      &ops::eigh};

/// Whether `op` is a function of matrices, and if so which.
constexpr bool is_linalg(const Op& op, MatrixFunction& which) {
  int position = 0;
  for (const Op* const listed : linalg_ops) {
    which = static_cast<MatrixFunction>(position++);
    if (op.name_hash == listed->name_hash) return op.is_built_in;
  }
  return false;
}

constexpr Var of_matrices(const Op& op, Var a) {
  return cast(a.graph().add(op, {at_least_single(a)}), a.dtype());
}

/// `solver(a, b)`, where a vector b is one column.
template <class Solver>
constexpr Var solved_by(std::string_view name, Var a, Var b, const Solver& solver) {
  if (!check_that(a.dtype() == b.dtype(), name, "element types differ", {a, b}) ||
      !check_that(a.rank() >= 2, name, "needs matrices", {a, b}))
    return a;
  const Var left = at_least_single(a);
  return cast(with_vectors_as_matrices(left, at_least_single(b), solver), a.dtype());
}

/// q and r. The columns of a wide matrix that lie beyond its square only extend r.
constexpr Vec<Var> qr_parts(Var a) {
  const Var real = at_least_single(a);
  const bool is_wide =
      a.rank() >= 2 && is_static({a.extent(-2), a.extent(-1)}) && a.extent(-2) < a.extent(-1);
  const Var q = a.graph().add(ops::qr, {is_wide ? slice(real, -1, 0, a.extent(-2)) : real});
  if (has_fault(q)) return {q, q};
  Var r = q.result(1);
  if (is_wide) {
    const Var rest = slice(real, -1, a.extent(-2));
    r = concat({r, matmul(transpose(q), rest)}, -1);
  }
  return {cast(q, a.dtype()), cast(r, a.dtype())};
}

constexpr Vec<Var> eigh_parts(Var a) {
  const Var values = a.graph().add(ops::eigh, {at_least_single(a)});
  if (has_fault(values)) return {values, values};
  return {cast(values, a.dtype()), cast(values.result(1), a.dtype())};
}

struct QrBuild {
  static constexpr Vec<Var> build(Var a) { return qr_parts(a); }
};

struct EighBuild {
  static constexpr Vec<Var> build(Var a) { return eigh_parts(a); }
};

constexpr double epsilon_of(DType dtype) { return dtype == DType::f64 ? 0x1p-52 : 0x1p-23; }

/// r of a matrix with that many rows, with zero on its diagonal where only rounding tells a column
/// from a combination of those before it.
constexpr Var with_exact_rank(Var r, Var rows) {
  const Var sizes = abs(r);
  const Var tolerance = cast(rows, r.dtype()) * (4 * epsilon_of(r.dtype()));
  const Var is_noise = sizes <= amax(sizes, {-2}, Reduced::keep) * tolerance;
  return where(is_noise & (diagonal_offsets(r) == 0), 0, r);
}

} // namespace detail

/// The x for which `matmul(a, x)` is b, by LU with partial pivoting. b is a vector, or matrices
/// whose leading axes broadcast with those of a. NaN if a pivot is zero.
constexpr Var solve(Var a, Var b) {
  return detail::solved_by("solve", a, b, detail::Plain<ops::solve>::build<Var>);
}
TENON_TYPED_PLAIN(solve)

/// The same for one triangle of a: `solve_triangular<Triangle::lower>(l, b)`.
constexpr Var solve_triangular(Var a, Var b, Triangle triangle) {
  return detail::solved_by("solve_triangular", a, b, [&](Var left, Var right) {
    return a.graph().add(ops::solve_triangular, {left, right}, ops::SolveTriangular{triangle});
  });
}
TENON_TYPED(solve_triangular, (Triangle Half), Half)

/// NaN if a pivot is zero. To multiply by it, `solve` is quicker and more exact.
constexpr Var inverse(Var a) { return detail::of_matrices(ops::inverse, a); }
TENON_TYPED_PLAIN(inverse)

/// The determinant: `det(a)` of [8, 3, 3] is [8].
constexpr Var det(Var a) { return detail::of_matrices(ops::det, a); }
TENON_TYPED_PLAIN(det)

/// The signed minors, which are the gradient of `det`. A singular matrix has them too.
constexpr Var cofactors(Var a) { return detail::of_matrices(ops::cofactors, a); }
TENON_TYPED_PLAIN(cofactors)

/// The lower triangular l for which `matmul(l, transpose(l))` is the symmetric a, of which only the
/// lower triangle is read. NaN unless a is positive definite.
constexpr Var cholesky(Var a) { return detail::of_matrices(ops::cholesky, a); }
TENON_TYPED_PLAIN(cholesky)

/// `solve(a, b)`, given `cholesky(a)`: `cholesky_solve(l, b)`.
constexpr Var cholesky_solve(Var l, Var b) {
  return detail::solved_by("cholesky_solve", l, b, [](Var lower, Var right) {
    const Var halfway = solve_triangular(lower, right, Triangle::lower);
    return solve_triangular(transpose(lower), halfway, Triangle::upper);
  });
}
TENON_TYPED_PLAIN(cholesky_solve)

/// q [m, k] with orthonormal columns and the upper triangular r [k, n] whose product is a [m, n].
/// k is the lesser of m and n; unless both are fixed, it must be n.
///
///     const auto [q, r] = qr(a);
constexpr Qr<> qr(Var a) {
  const Vec<Var> parts = detail::qr_parts(a);
  return {parts[0], parts[1]};
}
template <detail::Typed X> constexpr auto qr(const X& a) {
  return detail::apply_for_parts<Qr, detail::QrBuild>(detail::all_parts<2>, a);
}

/// The x that brings `matmul(a, x)` nearest to b, and if a is wide the shortest such x. NaN unless
/// a has full rank, to within rounding.
constexpr Var lstsq(Var a, Var b) {
  using namespace detail;
  return solved_by("lstsq", a, b, [](Var left, Var right) {
    const bool is_wide =
        is_static({left.extent(-2), left.extent(-1)}) && left.extent(-2) < left.extent(-1);
    const auto [q, r] = qr(is_wide ? transpose(left) : left);
    if (has_fault(q)) return q;
    const Var upper = with_exact_rank(r, extent_of(q, q.rank() - 2));
    if (is_wide) return matmul(q, solve_triangular(transpose(upper), right, Triangle::lower));
    return solve_triangular(upper, matmul(transpose(q), right), Triangle::upper);
  });
}
TENON_TYPED_PLAIN(lstsq)

/// The eigenvalues of the symmetric a, rising, and its unit eigenvectors as columns, of either
/// sign. Only the lower triangle is read. NaN unless that is finite.
///
///     const auto [values, vectors] = eigh(a);
constexpr Eigh<> eigh(Var a) {
  const Vec<Var> parts = detail::eigh_parts(a);
  return {parts[0], parts[1]};
}
template <detail::Typed X> constexpr auto eigh(const X& a) {
  return detail::apply_for_parts<Eigh, detail::EighBuild>(detail::all_parts<2>, a);
}

/// Only the eigenvalues: `eigvalsh(a)` of [8, 3, 3] is [8, 3].
constexpr Var eigvalsh(Var a) { return eigh(a).values; }
TENON_TYPED_PLAIN(eigvalsh)

} // namespace tenon::inline TENON_ABI
