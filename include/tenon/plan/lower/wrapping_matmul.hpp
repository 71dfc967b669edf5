// A product of 32-bit or 64-bit integers reads its operands with whatever strides they have.
#pragma once

#include <tenon/plan/lower/matmul.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct WrappingMatmulStep {
  using Spec = GemmSpec;
  static constexpr std::string_view name = "wrapping_gemm";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr void lower_wrapping_matmul(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const ProductValues values{planner.value(node.operands[0]),
                             planner.value(node.operands[1]),
                             {},
                             {},
                             planner.allocate(id, row_major(node.rank()), Fit::pitched)};
  GemmSpec spec{.n = node.shape.back(),
                .k = values.a.shape.back(),
                .a_depth = values.a.strides.back(),
                .b_depth = values.b.strides[values.b.rank() - 2],
                .b_column = values.b.strides.back(),
                .type = size_of(node.dtype) == 4 ? DType::u32 : DType::u64};
  set_rows_and_batch(spec, values);
  if (choose_gemm_method(spec, lanes_of(node.dtype)) == GemmMethod::dots)
    spec.method = GemmMethod::dots;
  emit_product<WrappingMatmulStep>(planner, spec, values, node.size() * spec.k);
}

inline constexpr Lowering wrapping_matmul_lowering{[](const Graph&, const Node& node) {
                                                     return node.is(ops::matmul) &&
                                                            is_integer(node.dtype) &&
                                                            size_of(node.dtype) >= 4 &&
                                                            has_gemm_batch(node);
                                                   },
                                                   lower_wrapping_matmul};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
