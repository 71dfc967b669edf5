// Matrix products and determinants.
#pragma once

#include <tenon/io/onnx/import/einsum.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

inline Results import_gemm(Site& site) {
  Var a = site.opset < 29 ? with_rank(site.input(0), 2, "A") : site.input(0);
  Var b = with_rank(site.input(1), 2, "B");
  if (site.flag("transA") && a.rank() > 1) a = move_axis(a, -1, -2);
  if (site.flag("transB")) b = transpose(b);
  const Var product = scaled(matmul(a, b), site.real("alpha", 1));
  const double beta = site.real("beta", 1);
  if (!site.has(2) || beta == 0) return product;
  const Var result = product + scaled(site.input(2), beta);
  if (!may_equal(result.shape(), product.shape()))
    fail("C is ", operands_text({site.input(2)}), ", larger than the product");
  return result;
}

/// Clears column `step` below the diagonal of each of [matrices, n, n], after swapping up the row
/// where it is largest, and multiplies the determinants so far by the pivots.
inline Vec<Var> eliminate_column(Var step, Span<Var> state, Span<Var> /*constants*/) {
  const Var rows = range(extent_of(state[0], 1));
  const Var sizes = abs(gather(state[0], step, 2));
  const Var best = argmax(where(rows < step, -1, sizes), 1, Reduced::keep);
  const Var order = where(rows == step, best, where(rows == best, step, rows));
  const Var swapped =
      gather_elements(state[0], expand(unsqueeze(order, {2}), shape_of(state[0])), 1);
  const Var column = gather(swapped, step, 2);
  const Var pivot = gather(column, as_vector(step), 1);
  const Var factors = where(rows > step, column / where(pivot == 0, 1, pivot), 0);
  const Var cleared = swapped - unsqueeze(factors, {2}) * gather(swapped, as_vector(step), 1);
  return {step.graph().scalar(DType::boolean, true), cleared,
          state[1] * where(best == step, pivot, -pivot)};
}

inline Results import_det(Site& site) {
  const Var x = with_rank(site.input(), 2, max_rank, "the input");
  const Var side = extent_of(x, -1);
  const Var square =
      site.checked(cast(x, DType::f64), side != extent_of(x, -2), "the matrices are not square");
  const Var count = count_of(x, 0, x.rank() - 2);
  const Var ones = expand(site.graph.scalar(DType::f64, 1), joined(site.graph, {count, 1}));
  const Var determinants =
      loop(side, {reshape_to(square, {count, side, side}), ones}, {}, eliminate_column)[1];
  return cast(reshape(determinants, extents_of(x, 0, x.rank() - 2)), x.dtype());
}

inline constexpr Entry product_entries[] = {
    {"Det", 11, "", import_det},
    {"Einsum", 12, "equation", import_einsum},
    {"Gemm", 1, "alpha beta transA transB", import_gemm},
    {"MatMul", 1, "", [](Site& site) -> Results { return matmul(site.input(0), site.input(1)); }},
};

} // namespace tenon::inline TENON_ISA::detail::importer
