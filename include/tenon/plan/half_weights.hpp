// Finds the 16-bit weights of a product of floats, which its kernel can read as they are.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/plan/usage.hpp>
#include <tenon/simd/byte_dot.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// As floats, fewer weights than this fit L2, from where they come faster than they can be widened.
inline constexpr Index least_half_weights = l2_bytes / size_of(DType::f32);

/// The `cast` in `matmul(x, cast(w))` or `matmul(x, transpose(cast(w)))`, if nothing else needs its
/// result and keeping `w` narrow pays; otherwise `no_node`.
constexpr NodeId find_half_weights(const Graph& graph, const Usage& usage, const Node& product) {
  if (!product.is(ops::matmul) || product.dtype != DType::f32) return no_node;
  const NodeId right = product.operands[1];
  if (graph[right].size() < least_half_weights || graph[right].rank() != 2 ||
      graph[right].shape[1] == 1)
    return no_node;
  const NodeId widened = behind_transpose(graph, right);
  if (!graph[widened].is(ops::cast) || !usage.is_constant[right] || usage.uses[right] != 1 ||
      usage.uses[widened] != 1)
    return no_node;
  const DType stored = graph[graph[widened].operands[0]].dtype;
  return stored == DType::bf16 || (stored == DType::f16 && simd::widens_float16) ? widened
                                                                                 : no_node;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
