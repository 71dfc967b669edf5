// A resize whose order of axes is chosen once its sizes are known.
#pragma once

#include <tenon/io/onnx/import/ops/interpolation.hpp>
#include <tenon/ops/resize.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

struct ResizedAxes {
  IntSpan axes = {};
  TENON_ATTRIBUTES(axes)
};

inline void infer_resize(Inference& in) {
  const IntSpan axes = in.attributes.as<ResizedAxes>().axes;
  const bool has_weights = in.count() == 1 + 2 * axes.size();
  Ints distinct = axes;
  if (!in.require(has_weights || in.count() == 1 + axes.size(), "needs taps for each axis") ||
      !in.require(are_within(axes, 0), "axis is out of range") ||
      !require_axes(in, distinct, in[0].rank()))
    return;
  Ints shape = in[0].shape;
  for (Index i = 0; i < axes.size(); ++i) {
    if (!in.require(in[1 + i].rank() == (has_weights ? 2 : 1), "needs taps for each axis")) return;
    shape[axes[i]] = in[1 + i].shape.back();
  }
  in.result(in[0].dtype, shape);
}

inline Vec<Var> expand_resize(Span<Var> operands, Attributes attributes) {
  const IntSpan axes = attributes.as<ResizedAxes>().axes;
  const bool has_weights = operands.size() > 1 + axes.size();
  Vec<ResizePass> passes;
  for (Index i = 0; i < axes.size(); ++i) {
    const Index before = operands[0].extent(axes[i]);
    const Index after = operands[1 + i].extent(-1);
    passes.push_back(
        {axes[i],
         {operands[1 + i], has_weights ? operands[1 + axes.size() + i] : Var()},
         is_static({before, after}) && after < before ? Resizing::shrinks : Resizing::grows});
  }
  return {in_best_order(operands[0], passes)};
}

/// (x, the indices for each axis, and then any weights for each). It puts the choice of an order
/// off until the sizes are known.
inline constexpr Op resize_op = built_in({.name = "onnx_resize",
                                          .kind = Op::Kind::composite,
                                          .min_operands = 3,
                                          .max_operands = Op::any_number,
                                          .attributes = fields_of<ResizedAxes>,
                                          .infer = infer_resize,
                                          .expand = expand_resize});

inline Var resample(Var x, Span<ResizePass> passes) {
  bool is_decided = true;
  for (const ResizePass& pass : passes) is_decided = is_decided && pass.growth != Resizing::unknown;
  if (is_decided || passes.size() < 2) return in_best_order(x, passes);
  Ints axes;
  Vec<Var> operands{x};
  for (const ResizePass& pass : passes) {
    axes.push_back(pass.axis);
    operands.push_back(pass.taps.index);
  }
  for (const ResizePass& pass : passes)
    if (pass.taps.weight.has_value()) operands.push_back(pass.taps.weight);
  return x.graph().add(resize_op, operands, ResizedAxes{axes});
}

} // namespace tenon::inline TENON_ABI::detail::importer
