// Choosing the best of overlapping boxes.
#pragma once

#include <algorithm>
#include <cmath>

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

/// Each box is two opposite corners, in either order.
inline float intersection_over_union(const float* a, const float* b) {
  float shared = 1;
  float area_a = 1;
  float area_b = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    shared *= greater_of(lesser(a_high, b_high) - greater_of(a_low, b_low), 0.F);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
  }
  return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

inline Ints surviving_boxes(const DynamicCall& call, const float* boxes, Span<float> scores) {
  const auto most = call.operands[2].get<Index>(0);
  const auto max_overlap = call.operands[3].get<float>(0);
  const bool has_threshold = call.operands.size() > 4;
  Ints candidates;
  for (Index box = 0; box < scores.size(); ++box)
    if (!has_threshold || scores[box] > call.operands[4].get<float>(0)) candidates.push_back(box);
  // A score of NaN comes last, so that its box hides no other.
  std::sort(candidates.begin(), candidates.end(), [&](Index a, Index b) {
    if (std::isnan(scores[a]) != std::isnan(scores[b])) return std::isnan(scores[b]);
    return scores[a] > scores[b] || (!(scores[a] < scores[b]) && a < b);
  });
  Ints kept;
  for (const Index box : candidates) {
    if (kept.size() >= most) break;
    call.limits.cancellation().check();
    const auto hides_it = [&](Index better) {
      return intersection_over_union(boxes + 4 * better, boxes + 4 * box) > max_overlap;
    };
    if (std::none_of(kept.begin(), kept.end(), hides_it)) kept.push_back(box);
  }
  return kept;
}

inline Vec<Array> evaluate_non_max_suppression(const DynamicCall& call) {
  const IntSpan shape = call.operands[1].shape();
  const float* const boxes = call.operands[0].values<float>().data();
  const float* const scores = call.operands[1].values<float>().data();
  const Index count = shape[2];
  Ints selected;
  for (Position at(shape.first(2)); at && count != 0; ++at)
    for (const Index box :
         surviving_boxes(call, boxes + at[0] * count * 4, {scores + at.flat() * count, count}))
      selected.append({at[0], at[1], box});
  return {Array::of<Index>({selected.size() / 3, 3}, selected)};
}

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
