// The functions whose results tools/models/numpy_cases.py has from NumPy and PyTorch.
#pragma once

#include <map>
#include <string>

#include <tenon/runtime.hpp>

namespace numpy_cases {

using namespace tenon;
using In = Span<Var>;

inline const std::map<std::string, Var (*)(In)> functions{
    {"solve", [](In x) { return solve(x[0], x[1]); }},
    {"inverse", [](In x) { return inverse(x[0]); }},
    {"det", [](In x) { return det(x[0]); }},
    {"cofactors", [](In x) { return cofactors(x[0]); }},
    {"cholesky", [](In x) { return cholesky(x[0]); }},
    {"cholesky_solve", [](In x) { return cholesky_solve(cholesky(x[0]), x[1]); }},
    {"eigvalsh", [](In x) { return eigvalsh(x[0]); }},
    {"eigenvectors", [](In x) { return pow(eigh(x[0]).vectors, 2); }},
    {"lower_solve", [](In x) { return solve_triangular(x[0], x[1], Triangle::lower); }},
    {"upper_solve", [](In x) { return solve_triangular(x[0], x[1], Triangle::upper); }},
    {"q", [](In x) { return qr(x[0]).q; }},
    {"r", [](In x) { return qr(x[0]).r; }},
    {"lstsq", [](In x) { return lstsq(x[0], x[1]); }},
    {"trace", [](In x) { return trace(x[0]); }},
    {"diagonal", [](In x) { return diagonal(x[0], -1); }},
    {"diag_embed", [](In x) { return diag_embed(x[0]); }},
    {"norm", [](In x) { return norm(x[0], {0, 2}); }},
    {"tril", [](In x) { return tril(x[0]); }},
    {"triu", [](In x) { return triu(x[0], 1); }},
    {"flip", [](In x) { return flip(x[0], {0, 2}); }},
    {"roll", [](In x) { return roll(x[0], -5, 1); }},
    {"logsumexp", [](In x) { return logsumexp(x[0] * 500, {1}); }},
    {"var", [](In x) { return var(x[0], {1}); }},
    {"sample_var", [](In x) { return sample_var(x[0], {0, 1}); }},
    {"sort", [](In x) { return sort(x[0], 1, true); }},
    {"outer", [](In x) { return outer(x[0], x[1]); }},
    {"cross", [](In x) { return cross(x[0], x[1]); }},
    {"stack", [](In x) { return stack(x, -1); }},
    {"einsum", [](In x) { return einsum("...ii,kij->j...k", x); }},
    {"group_norm", [](In x) { return group_norm(x[0], x[1], x[2], 2); }},
    {"causal_attention", [](In x) { return causal_attention(x[0], x[1], x[2]); }},
    {"nearest", [](In x) { return resize(x[0], {.size = {3, 7}}); }},
    {"bilinear", [](In x) { return resize(x[0], {.scale = 2, .mode = Interpolation::linear}); }},
    {"bicubic",
     [](In x) {
       return resize(x[0], {.size = {3, 7}, .mode = Interpolation::cubic, .aligns_corners = true});
     }},
    {"log1p", [](In x) { return log1p(x[0]); }},
    {"expm1", [](In x) { return expm1(x[0]); }},
    {"atan2", [](In x) { return atan2(x[0], x[1]); }},
};

/// The arrays `prefix` + 0, 1 and so on.
inline Vec<Array> numbered(const Weights& arrays, const std::string& prefix) {
  Vec<Array> found;
  while (arrays.contains(prefix + std::to_string(found.size())))
    found.push_back(arrays.at(prefix + std::to_string(found.size())));
  return found;
}

/// A case is named for its function, and then perhaps for its kind of operands: "solve.singular".
/// It computes in `dtype`, and with `has_open_sizes` learns its extents only when it runs.
inline Graph graph_of(const std::string& name, Span<Array> operands, DType dtype,
                      bool has_open_sizes) {
  Graph graph;
  Vec<Var> inputs;
  for (const Array& operand : operands) {
    Ints shape = operand.shape();
    for (Index& extent : shape) extent = has_open_sizes ? unknown : extent;
    inputs.push_back(cast(graph.input(Text("x", inputs.size()), DType::f64, shape), dtype));
  }
  graph.output("y", cast(functions.at(name.substr(0, name.find('.')))(inputs), DType::f64));
  return graph;
}

} // namespace numpy_cases
