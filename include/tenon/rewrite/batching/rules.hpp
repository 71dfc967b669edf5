// How one node does the work of a whole batch. A rule gives no value where it does not apply.
#pragma once

#include <tenon/ops/common.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/fft.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/linalg.hpp>
#include <tenon/ops/weighted_gather.hpp>
#include <tenon/ops/window_gradients.hpp>
#include <tenon/rewrite/batching/step.hpp>

namespace tenon::inline TENON_ABI::detail::batching {

constexpr Var by_broadcasting(const Step& step) {
  Vec<Var> operands;
  for (Index i = 0; i < step.values.size(); ++i)
    operands.push_back(step.aligned(i, step.node.rank()));
  return step.reapply(operands);
}

/// Whether the rows of `x`, on all its axes but the last, are those of a literal identity matrix.
constexpr bool has_unit_rows(Var x) {
  const Index columns = x.extent(-1);
  while (x->is(ops::reshape)) x = x.operand(0);
  if (!x->is(ops::literal) || is_symbolic(columns) || x->size() != columns * columns) return false;
  const IntSpan words = x->attributes.as<ops::Literal>().bits;
  const Index one = to_word(x.dtype(), 1);
  for (Index i = 0; i < words.size(); ++i)
    if (words[i] != (i % (columns + 1) == 0 ? one : 0)) return false;
  return true;
}

/// The samples become rows of one product, whichever side they are on. A Jacobian's first
/// directions only pick the rows of a matrix.
constexpr Var of_matmul(const Step& step) {
  if (!step.varies[1] && step.values[1].rank() == 2 && step.node.is_static() &&
      has_unit_rows(step.values[0]))
    return reshape(step.values[1], concatenated({step.size}, step.node.shape));
  if (step.varies[0] || step.values[0].rank() != 2) return by_broadcasting(step);
  const Var rows = transpose(step.values[1]);
  return transpose(matmul(rows, transpose(step.values[0])));
}

/// For `reshape` and `expand`.
constexpr Var with_longer_shape(const Step& step, Var x) {
  Graph& graph = step.graph();
  if (step.node.is_static())
    return step.reapply({x, graph.integers(concatenated({step.size}, step.node.shape))});
  return step.reapply({x, concat({graph.integers({step.size}), step.values[1]}, 0)});
}

constexpr Var of_transpose(const Step& step) {
  Ints order{0};
  for (const Index axis : step.node.attributes.as<ops::Transpose>().order)
    order.push_back(axis + 1);
  return transpose(step.values[0], order);
}

/// For an operator with a list of axes at that position. Those that count from the end stay.
constexpr Var with_later_axes(const Step& step, Index position) {
  Vec<Var> operands = step.values;
  Var& axes = operands[position];
  if (axes->has_integers()) {
    Ints later = axes->traced;
    for (Index& axis : later) axis += axis < 0 ? 0 : 1;
    axes = step.graph().integers(later);
  } else {
    const Var is_from_end = axes < 0;
    axes = where(is_from_end, axes, axes + 1);
  }
  return step.reapply(operands);
}

constexpr Var of_pad(const Step& step) {
  const Var amounts = step.values[1];
  const Index rank = step.node.rank();
  const Var none = step.graph().integers({0});
  const Var before = slice(amounts, 0, 0, rank);
  const Var after = slice(amounts, 0, rank);
  return step.reapply({step.values[0], concat({none, before, none, after}, 0), step.values[2]});
}

/// For an operator whose first attribute is an axis, and whose first `count` operands have it.
constexpr Var along_next_axis(const Step& step, Index count) {
  Ints words = step.node.attributes.words;
  ++words[1];
  return internals(step.graph())
      .add_encoded(*step.node.op, step.with_axis_on_first(count), {words});
}

/// Tuples of indices pick slices along the first axes, so the samples can go along the last.
constexpr Var within_slices(const Step& step) {
  Vec<Var> operands = step.values;
  for (Index i = 0; i < operands.size(); i += 2) {
    const Var x = step.for_each_sample(i, step.size);
    operands[i] = transpose(x, concatenated(iota(1, x.rank()), {0}));
  }
  return transpose(step.reapply(operands), concatenated({-1}, iota(0, step.node.rank())));
}

/// For an operator whose first `count` operands are batches of images already.
constexpr Var as_more_images(const Step& step, Index count) {
  Vec<Var> operands = step.with_axis_on_first(count);
  const Var images = extent_of(operands[0], 1);
  for (Index i = 0; i < count; ++i) {
    Vec<Var> merged = extents_between(operands[i], 1, operands[i].rank());
    merged[0] = images * step.size;
    operands[i] = reshape(operands[i], concat(merged, 0));
  }
  const Var result = step.reapply(operands);
  Vec<Var> parted{step.graph().integers({step.size}), images};
  parted.append(extents_between(result, 1, result.rank()));
  return reshape(result, concat(parted, 0));
}

/// Where the samples share a matrix, they are more columns of one solve, which factors it once.
constexpr Var of_linalg(const Step& step) {
  if (step.values.size() == 1) return step.reapply(step.values);
  if (step.varies[0]) return by_broadcasting(step);
  const Var sides = step.values[1];
  const Index last = sides.rank() - 1;
  const Var columns = extent_of(sides, last);
  Vec<Var> merged = extents_between(sides, 1, last);
  merged.push_back(columns * step.size);
  const Var turned = transpose(sides, concatenated(iota(1, last), {0, last}));
  const Var solved = step.reapply({step.values[0], reshape(turned, concat(merged, 0))});
  const Index samples = solved.rank() - 1;
  Vec<Var> parted = extents_between(solved, 0, samples);
  parted.append({step.graph().integers({step.size}), columns});
  return transpose(reshape(solved, concat(parted, 0)),
                   concatenated(concatenated({samples}, iota(0, samples)), {-1}));
}

/// The rules that hold only if the other operands are the same for every sample.
constexpr Var by_first_operand(const Step& step) {
  const Node& node = step.node;
  if (node.is(ops::reshape)) return with_longer_shape(step, step.values[0]);
  if (node.is(ops::transpose)) return of_transpose(step);
  if (node.is(ops::slice)) return with_later_axes(step, 3);
  if (node.is(ops::pad)) return of_pad(step);
  if (node.is(ops::expand)) return with_longer_shape(step, step.aligned(0, node.rank()));
  if (Reduction which{}; is_reduction(*node.op, which)) return with_later_axes(step, 1);
  if (is_fourier(node)) return step.graph().add(*node.op, step.values);
  if (node.is(ops::gather) || node.is(ops::weighted_gather) || node.is(ops::cumsum) ||
      node.is(ops::softmax) || node.is(ops::log_softmax) || node.is(ops::layer_norm) ||
      node.is(ops::rms_norm))
    return along_next_axis(step, 1);
  if (node.is(ops::conv) || node.is(ops::conv_transpose) || node.is(ops::max_pool) ||
      node.is(ops::average_pool))
    return as_more_images(step, 1);
  return {};
}

constexpr Var by_rule(const Step& step) {
  const Node& node = step.node;
  if (node.op->function != Function::none) return by_broadcasting(step);
  if (node.is(ops::matmul)) return of_matmul(step);
  if (MatrixFunction which{}; is_linalg(*node.op, which)) return of_linalg(step);
  if (node.is(ops::concat) || node.is(ops::gather_elements) || node.is(ops::scatter_elements))
    return along_next_axis(step, step.values.size());
  if (node.is(ops::max_pool_gradient) || node.is(ops::max_pool_select))
    return as_more_images(step, 2);
  if ((node.is(ops::gather_nd) || node.is(ops::scatter_nd)) && !step.varies[1])
    return within_slices(step);
  return step.varies.span().from(1).contains(true) ? Var() : by_first_operand(step);
}

} // namespace tenon::inline TENON_ABI::detail::batching
