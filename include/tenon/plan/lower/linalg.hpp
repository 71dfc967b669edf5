// Functions of matrices, whose kernel takes dense operands.
#pragma once

#include <tenon/kernels/linalg/spec.hpp>
#include <tenon/ops/linalg.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct LinalgStep {
  using Spec = LinalgSpec;
  static constexpr std::string_view name = "linalg";

  template <class Holder> TENON_INLINE static Status run(Holder holder, const Arguments& arguments);
};

/// An operand as one matrix, or as one for each item of `batch`; `step` leads from one to the next.
constexpr Placed dense_matrices(Planner& planner, NodeId id, IntSpan batch, Index& step) {
  const IntSpan shape = planner.graph[id].shape;
  const IntSpan matrix = shape.from(shape.size() - 2);
  const Index count = product(batch_shape(shape));
  step = count == 1 ? 0 : product(matrix);
  if (count == 1 || count == product(batch)) return planner.dense(id);
  return planner.copy_of(planner.value(id).broadcast_to(concatenated(batch, matrix)),
                         row_major(batch.size() + 2));
}

constexpr void lower_linalg(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const IntSpan a = planner.graph[node.operands[0]].shape;
  const IntSpan b = planner.graph[node.operands.back()].shape;
  const IntSpan batch = node.shape.first(greater_of(a.size(), b.size()) - 2);
  LinalgSpec spec{
      .type = node.dtype, .count = product(batch), .rows = a[a.size() - 2], .columns = a.back()};
  is_linalg(*node.op, spec.function);
  if (spec.function <= MatrixFunction::inverse) spec.right_columns = b.back();
  if (node.is(ops::solve_triangular))
    spec.is_lower = node.attributes.as<ops::SolveTriangular>().triangle == Triangle::lower;

  Vec<Placed> reads{dense_matrices(planner, node.operands[0], batch, spec.a_step), {}};
  if (node.operands.size() == 2)
    reads[1] = dense_matrices(planner, node.operands[1], batch, spec.b_step);
  Vec<Placed> writes{planner.allocate(id, row_major(node.rank())), {}};
  spec.first_step = product(node.shape.from(batch.size()));
  if (node.result_count == 2) {
    writes[1] = planner.allocate(id + 1, row_major(a.size()));
    spec.second_step = spec.columns * spec.columns;
  }
  if (node.size() != 0)
    planner.emit<LinalgStep>(spec, reads, writes,
                             {spec.count * spec.flops(), spec.workspace_bytes()});
}

inline constexpr Lowering linalg_lowering{[](const Graph&, const Node& node) {
                                            MatrixFunction function{};
                                            return is_linalg(*node.op, function);
                                          },
                                          lower_linalg};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
