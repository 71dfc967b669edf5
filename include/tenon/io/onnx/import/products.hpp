// Matrix products and determinants.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

inline Results import_gemm(Site& site) {
  Var a = with_rank(site.input(0), 2, "A");
  Var b = with_rank(site.input(1), 2, "B");
  if (site.flag("transA")) a = transpose(a);
  if (site.flag("transB")) b = transpose(b);
  const Var product = scaled(matmul(a, b), site.real("alpha", 1));
  const double beta = site.real("beta", 1);
  if (!site.has(2) || beta == 0) return product;
  const Var result = product + scaled(site.input(2), beta);
  if (!may_equal(result.shape(), product.shape()))
    fail("C is ", operands_text({site.input(2)}), ", larger than the product");
  return result;
}

inline constexpr Entry product_entries[] = {
    {"Gemm", 1, "alpha beta transA transB", import_gemm},
    {"MatMul", 1, "", [](Site& site) -> Results { return matmul(site.input(0), site.input(1)); }},
};

} // namespace tenon::inline TENON_ISA::detail::importer
