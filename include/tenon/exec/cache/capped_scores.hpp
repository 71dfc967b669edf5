// Lets the rules find attention whose scores are capped, as `cap * tanh(scores / cap)`.
//
// The `tanh` is taken out, and the query and the keys are marked instead. No rule sees through a
// mark, so the only factor that becomes attention's scale is the one that came after the `tanh`.
#pragma once

#include <cmath>

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/rewrite/bound.hpp>

namespace tenon::inline TENON_ABI::detail {

struct ScoreCap {
  double slope = 0; ///< the factor within the `tanh`
  TENON_ATTRIBUTES(slope)
};

/// (query or keys, `CacheOperands`). The second keeps it from being taken for a constant. It is
/// replaced before planning.
inline constexpr Op capped =
    built_in({.name = "capped",
              .min_operands = 2,
              .attributes = fields_of<ScoreCap>,
              .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); }});

/// `scores` without its factors that are one number, which go into `slope`.
inline Var without_numbers(Var scores, double& slope) {
  while (scores->is(ops::mul) || scores->is(ops::div)) {
    const bool divides = scores->is(ops::div);
    const Index kept = !divides && scores.operand(0)->is(ops::literal) ? 1 : 0;
    const Var factor = scores.operand(1 - kept);
    if (!factor->is(ops::literal) || factor->size() != 1 ||
        scores.operand(kept).rank() != scores.rank())
      break;
    slope *= divides ? 1 / factor->element<double>(0) : factor->element<double>(0);
    scores = scores.operand(kept);
  }
  return scores;
}

/// `layers` is simplified, and takes the `CacheOperands` first. `length` stands for the caches'.
inline Graph with_caps_marked(Graph layers, Index length, const RewriteOptions& options) {
  const auto is_cap = [&](NodeId id) {
    const Node& node = layers[id];
    return node.is(ops::tanh) && node.dtype == DType::f32 && node.shape.contains(length);
  };
  NodeId first = 0;
  while (first < layers.size() && !is_cap(first)) ++first;
  if (first == layers.size()) return layers;
  const auto mark_cap = [&](Copier& copier, NodeId id) {
    if (!is_cap(id)) return (void)copier.copy(id);
    double slope = 1;
    const Var product = without_numbers(copier[layers[id].operands[0]], slope);
    if (!product->is(ops::matmul) || product.operand(0).shape().contains(length) ||
        !std::isnormal(static_cast<float>(slope)))
      return (void)copier.copy(id);
    const auto marked = [&](Var x) {
      return x.graph().add(capped, {x, copier[layers.inputs()[0]]}, ScoreCap{slope});
    };
    const Var query = marked(product.operand(0));
    copier.bind(id, matmul(query, transpose(marked(transpose(product.operand(1))))));
  };
  return simplify_bound(without_dead_code(rebuild(layers, mark_cap)), options);
}

} // namespace tenon::inline TENON_ABI::detail
