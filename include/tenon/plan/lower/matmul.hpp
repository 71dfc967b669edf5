// A matrix product reads its operands with whatever strides they have; constant weights are packed.
#pragma once

#include <tenon/kernels/gemm/spec.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/plan/lower/narrow_matmul.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PackMatrixStep {
  using Spec = GemmSpec;
  static constexpr std::string_view name = "pack_matrix";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct MatmulStep {
  using Spec = GemmSpec;
  static constexpr std::string_view name = "gemm";
  template <class Holder> TENON_INLINE static Status run(Holder holder, const Arguments& arguments);
};

/// Joins `outer` to `inner` if one stride covers both in every operand.
constexpr bool join_axes(const GemmBatchAxis& outer, GemmBatchAxis& inner) {
  const Index count = inner.extent;
  if (outer.extent == 1) return true;
  if (count == 1) inner = outer;
  else if (outer.a == count * inner.a && outer.b == count * inner.b &&
           outer.out == count * inner.out && outer.residual == count * inner.residual)
    inner.extent *= outer.extent;
  else return false;
  return true;
}

/// An axis of the result; the rows are one along which `b` does not move.
constexpr GemmBatchAxis result_axis(const ProductValues& values, Index axis) {
  const Index rank = values.out.rank();
  const auto stride = [&](const Placed& operand) {
    const Index own = axis - (rank - operand.rank());
    return own < 0 || operand.shape[own] == 1 ? 0 : operand.strides[own];
  };
  return {values.out.shape[axis], stride(values.a), axis == rank - 2 ? 0 : stride(values.b),
          stride(values.out), stride(values.residual)};
}

/// Sets the rows and the batch axes. Batch axes that share `b` become rows where they can, as a
/// taller product makes more use of each panel.
constexpr void set_rows_and_batch(GemmSpec& spec, const ProductValues& values) {
  GemmBatchAxis rows = result_axis(values, values.out.rank() - 2);
  int slot = max_gemm_batch_axes - 1;
  for (Index axis = values.out.rank() - 3; axis >= 0; --axis) {
    const GemmBatchAxis next = result_axis(values, axis);
    if ((next.b == 0 && join_axes(next, rows)) || join_axes(next, spec.batch[slot])) continue;
    spec.batch[--slot] = next;
  }
  for (GemmBatchAxis& axis : spec.batch) {
    if (axis.b != 0 || axis.extent <= rows.extent) continue;
    const GemmBatchAxis longer = axis;
    axis = rows;
    rows = longer;
  }
  spec.m = rows.extent;
  spec.a_row = rows.a;
  spec.out_row = rows.out;
  spec.residual_row = rows.residual;
}

constexpr void lower_matmul(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Chain& chain = planner.fusion.chain(id);
  if (chain.half_weights != no_node) return lower_half_matmul(planner, id);
  ProductValues values{
      planner.value(node.operands[0]), planner.value(node.operands[1]), {}, {}, {}};
  place_epilogue(planner, chain, row_major(node.rank()), values);
  const Index b_rank = values.b.rank();
  GemmSpec spec{.n = node.shape.back(),
                .k = values.a.shape.back(),
                .a_depth = values.a.strides.back(),
                .b_depth = values.b.strides[b_rank - 2],
                .b_column = values.b.strides.back(),
                .epilogue = chain.epilogue,
                .pinned_vectors = planner.pinned_vectors(),
                .pinned = pinned_blocks(planner.choice)};
  set_rows_and_batch(spec, values);

  // Panels would be mostly padding for the few columns that dot products serve.
  const bool is_thin =
      spec.n <= 2 && choose_gemm_method(spec, lanes_of(node.dtype)) != GemmMethod::tiles;
  spec.b_packed = planner.is_constant(values.b) && values.b.size() == spec.k * spec.n && !is_thin;
  spec = tuned(spec, node.dtype);
  if (spec.method != GemmMethod::dots)
    note_blocks(planner.taken, spec.panels.vectors, {spec.block_rows, spec.block_depth});
  if (spec.b_packed)
    values.b = packed_weights<PackMatrixStep>(planner, spec, values.b, {spec.panels.vectors},
                                              spec.packed_size());
  emit_product<MatmulStep>(planner, spec, values, node.size() * spec.k);
}

/// `out = a * b` for a matrix `b`, where `a` and `out` are dense rows in any shape.
constexpr void emit_dense_product(Planner& planner, const Placed& a, Placed b, const Placed& out) {
  const GemmSpec spec = tuned(GemmSpec{.m = out.size() / b.shape[1],
                                       .n = b.shape[1],
                                       .k = b.shape[0],
                                       .a_row = b.shape[0],
                                       .a_depth = 1,
                                       .b_depth = b.strides[0],
                                       .b_column = b.strides[1],
                                       .out_row = b.shape[1],
                                       .b_packed = planner.is_constant(b)},
                              out.dtype);
  if (spec.b_packed) b = packed_weights<PackMatrixStep>(planner, spec, b, {}, spec.packed_size());
  emit_product<MatmulStep>(planner, spec, {a, b, {}, {}, out}, out.size() * spec.k);
}

constexpr bool has_gemm_batch(const Node& node) {
  int axes = 0;
  for (const Index extent : batch_shape(node.shape)) axes += extent == 1 ? 0 : 1;
  return axes <= max_gemm_batch_axes;
}

constexpr bool is_gemm(const Graph& /*graph*/, const Node& node) {
  return node.is(ops::matmul) && is_float_or_double(node.dtype) && has_gemm_batch(node);
}

inline constexpr Lowering matmul_lowering{is_gemm, lower_matmul, BiasAxis::last};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
