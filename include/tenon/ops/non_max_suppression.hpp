// Choosing the best of overlapping boxes.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_non_max_suppression(Inference& in) {
  const IntSpan boxes = in[0].shape;
  const Index threshold_rank = in.count() > 4 ? in[4].rank() : 0;
  if (!in.require(may_equal(boxes, {unknown, unknown, 4}), "needs [batch, boxes, 4]") ||
      !in.require(may_equal(in[1].shape, {boxes[0], unknown, boxes[1]}),
                  "needs [batch, classes, boxes]") ||
      !in.require(in[2].rank() + in[3].rank() + threshold_rank == 0, "limits must be scalars"))
    return;
  for (Index i = 0; i < in.count(); ++i)
    if (!in.require(in[i].dtype == (i == 2 ? DType::i64 : DType::f32), "needs float32 elements"))
      return;
  in.result(DType::i64, {unknown, 3});
}

TENON_DECL Vec<Array> evaluate_non_max_suppression(const DynamicCall& call);

} // namespace detail

namespace ops {
/// (boxes as corners, scores, most boxes for each class, most overlap, and optionally a score
/// to exceed). Each row of the result is a batch, a class and a box.
inline constexpr Op non_max_suppression =
    detail::built_in({.name = "non_max_suppression",
                      .kind = Op::Kind::dynamic,
                      .min_operands = 4,
                      .max_operands = 5,
                      .infer = detail::infer_non_max_suppression,
                      .evaluate = detail::evaluate_non_max_suppression});
} // namespace ops

/// For each class, the best boxes that no better one overlaps too much. `boxes` is [batch, boxes,
/// 4], as opposite corners, and `scores` [batch, classes, boxes]; the limits are scalars. Each row
/// of the result is a batch, a class and a box. Their number depends on the data, so this needs a
/// `Session`.
///
///     non_max_suppression(boxes, scores, g.scalar(DType::i64, 100), g.scalar(DType::f32, 0.5))
constexpr Var non_max_suppression(Var boxes, Var scores, Var most, Var max_overlap) {
  return boxes.graph().add(ops::non_max_suppression, {boxes, scores, most, max_overlap});
}
constexpr Var non_max_suppression(Var boxes, Var scores, Var most, Var max_overlap, Var min_score) {
  return boxes.graph().add(ops::non_max_suppression, {boxes, scores, most, max_overlap, min_score});
}

TENON_TYPED_AS(non_max_suppression, (class = void), detail::Plain<ops::non_max_suppression>)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/non_max_suppression.ipp>
#endif
