// Matrix products and determinants.
#pragma once

#include <tenon/io/onnx/import/ops/einsum.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Results import_gemm(Site& site) {
  if (site.opset < 7) site.ignore("broadcast"); // It only allowed what later opsets always do.
  const double alpha = site.real("alpha", 1);
  const double beta = site.real("beta", 1);
  const bool adds = site.has(2) && beta != 0;
  // A 16-bit product is not rounded before it is scaled or added to.
  const auto operand = [&](Index i) {
    return adds || alpha != 1 ? site.wide_input(i) : site.input(i);
  };
  // PyTorch writes a vector here after a `squeeze`, and ONNX Runtime takes it for one row.
  Var a = operand(0);
  if (site.opset < 29) a = with_rank(a.rank() == 1 ? unsqueeze(a, {0}) : a, 2, "A");
  Var b = with_rank(operand(1), 2, "B");
  if (site.flag("transA") && a.rank() > 1) a = move_axis(a, -1, -2);
  if (site.flag("transB")) b = transpose(b);
  const Var product = scaled(matmul(a, b), alpha);
  if (!adds) return site.narrowed(product);
  const Var result = product + scaled(operand(2), beta);
  if (!may_equal(result.shape(), product.shape()))
    fail("C is ", operands_text({site.input(2)}), ", larger than the product");
  return site.narrowed(result);
}

/// Each of [matrices, n, n] with its rows or columns `step` and `other` [matrices, 1] exchanged.
inline Var exchanged(Var matrices, Index axis, Var step, Var other) {
  const Var places = range(extent_of(matrices, 1));
  const Var order = where(places == step, other, where(places == other, step, places));
  return gather_elements(matrices, expand(unsqueeze(order, {3 - axis}), shape_of(matrices)), axis);
}

/// Clears column `step` below the diagonal of each of [matrices, n, n], and multiplies the
/// determinants so far by the pivots. A pivot is the largest of all the elements that are left. It
/// is then zero only if they all are, so that a singular matrix too has its cofactors for a
/// gradient.
inline Vec<Var> eliminate_column(Var step, Span<Var> state, Span<Var> /*constants*/) {
  const Var places = range(extent_of(state[0], 1));
  const auto sizes_left = [&](Var values) { return where(places < step, -1, abs(values)); };
  const auto largest = [&](Var values) { return argmax(sizes_left(values), 1, Reduced::keep); };
  const Var best_row = largest(amax(sizes_left(state[0]), {2}));
  const Var raised = exchanged(state[0], 1, step, best_row);
  const Var best_column = largest(gather(raised, step, 1));
  const Var swapped = exchanged(raised, 2, step, best_column);
  const Var column = gather(swapped, step, 2);
  const Var pivot = gather(column, as_vector(step), 1);
  const Var factors = where(places > step, column / where(pivot == 0, 1, pivot), 0);
  const Var cleared = swapped - unsqueeze(factors, {2}) * gather(swapped, as_vector(step), 1);
  const Var changes_sign = (best_row == step) ^ (best_column == step);
  return {step.graph().scalar(DType::boolean, true), cleared,
          state[1] * where(changes_sign, -pivot, pivot)};
}

inline Results import_det(Site& site) {
  const Var x = with_rank(site.input(), 2, max_rank, "the input");
  const Var side = extent_of(x, -1);
  const Var square =
      site.checked(cast(x, DType::f64), side != extent_of(x, -2), "the matrices are not square");
  const Var count = count_of(x, 0, x.rank() - 2);
  const Var ones = expand(site.graph.scalar(DType::f64, 1), joined(site.graph, {count, 1}));
  const Var determinants =
      x.extent(-1) == 0
          ? ones
          : loop(side, {reshape_to(square, {count, side, side}), ones}, {}, eliminate_column)[1];
  return cast(reshape(determinants, extents_of(x, 0, x.rank() - 2)), x.dtype());
}

inline constexpr Entry product_entries[] = {
    {"Det", 11, "", import_det},
    {"Einsum", 12, "equation", import_einsum},
    {"Gemm", 1, "alpha beta broadcast transA transB", import_gemm},
    {"MatMul", 1, "", [](Site& site) -> Results { return matmul(site.input(0), site.input(1)); }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
