// Losses. Each is a mean over the batch, and so a value with no axes. Those of 16-bit floats are
// computed in single precision.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/softmax.hpp>

namespace tenon::inline TENON_ABI {

/// The mean negative log-likelihood of the targets. `scores` are [batch, classes, more...], before
/// any softmax. `targets` are class numbers [batch, more...], or probabilities in the shape of
/// `scores`.
///
///     cross_entropy(scores, g.input("labels", DType::i64, {scores.extent(0)}))
constexpr Var cross_entropy(Var scores, Var targets) {
  const Var logarithms = log_softmax(detail::at_least_single(scores), 1);
  Ints shape = scores.shape();
  if (!is_floating(targets.dtype()) && shape.size() > 1) shape.erase(1);
  if (!detail::may_equal(targets.shape(), shape))
    return detail::internals(scores.graph())
        .refuse("cross_entropy", "targets do not fit the scores", {scores, targets});
  if (is_floating(targets.dtype())) {
    // A class that a score of minus infinity rules out costs nothing, unless it is wanted.
    const Var is_ruled_out = is_inf(logarithms);
    const Var is_free = is_ruled_out & (targets == 0);
    const Var counted = where(is_free, 0, logarithms);
    return cast(-mean(sum(counted * detail::at_least_single(targets), {1})), scores.dtype());
  }
  const Var classes = cast(unsqueeze(targets, {1}), DType::i64);
  // A negative class is an error, like any other out of range; it does not count from the end.
  const Var is_negative = classes < 0;
  const Var checked = where(is_negative, detail::extent_of(scores, 1), classes);
  return cast(-mean(gather_elements(logarithms, checked, 1)), scores.dtype());
}

/// The mean of the squared differences. The shapes must be the same: broadcasting here is nearly
/// always a mistake.
///
///     mean_squared_error(y, g.input("targets", y.dtype(), y.shape()))
constexpr Var mean_squared_error(Var values, Var targets) {
  if (!detail::may_equal(values.shape(), targets.shape()))
    return detail::internals(values.graph())
        .refuse("mean_squared_error", "shapes differ", {values, targets});
  return detail::rounded_once(values, [&](Var real) {
    const Var error = real - detail::at_least_single(targets);
    return mean(error * error);
  });
}

/// `model` with one more output, "loss", before its own. `make_loss` is given the model's first
/// output as a `Var`, and may add inputs to that value's graph.
///
///     const Graph trainable = with_loss(model, [](Var y) { return mean(y * y); });
template <class MakeLoss> constexpr Graph with_loss(const Graph& model, const MakeLoss& make_loss) {
  if (model.outputs().empty()) detail::fail("with_loss: the model has no output");
  Graph graph = model.empty_like();
  detail::Copier copier(model, graph);
  copier.copy_inputs();
  copier.copy_needed();
  graph.output("loss", make_loss(copier[model.outputs()[0].id]));
  copier.copy_outputs();
  detail::note_unused_weights(model, graph);
  return graph;
}

} // namespace tenon::inline TENON_ABI
