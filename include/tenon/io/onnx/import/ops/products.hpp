// Matrix products and determinants.
#pragma once

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/einsum.hpp>
#include <tenon/ops/linalg.hpp>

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

inline Results import_einsum(Site& site) {
  return einsum(site.attribute("equation", AttributeKind::s).s, site.inputs());
}

inline constexpr Entry product_entries[] = {
    {"Det", 11, "", [](Site& site) -> Results { return det(site.input()); }},
    {"Einsum", 12, "equation", import_einsum},
    {"Gemm", 1, "alpha beta broadcast transA transB", import_gemm},
    {"MatMul", 1, "", [](Site& site) -> Results { return matmul(site.input(0), site.input(1)); }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
