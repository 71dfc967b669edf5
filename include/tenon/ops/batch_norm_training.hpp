// Batch normalisation by the batch's own statistics, as a model file has it in training mode.
#pragma once

#include <tenon/ops/norm.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct BatchNormTraining : BatchNorm {
  double momentum = 0;
  TENON_ATTRIBUTES(epsilon, momentum)
};
} // namespace ops

namespace detail {

/// Of each channel of x, which is [batch, channels, ...].
struct BatchMoments {
  Ints axes;
  Var centre;
  Var deviation;
  Var variance;

  constexpr explicit BatchMoments(Var x)
      : axes(concatenated({0}, iota(2, x.rank()))), centre(mean(x, axes)),
        deviation(deviations(x, axes)), variance(mean(deviation * deviation, axes)) {}

  /// What PyTorch keeps in the running variance. ONNX's output has the biased one.
  constexpr Var unbiased_variance() const {
    const Var count = cast(extent_product(deviation, axes), working_type(variance.dtype()));
    return variance * cast(count / max(count - 1, 1), variance.dtype());
  }
};

/// A running statistic after a batch that has that share in it.
constexpr Var moving_average(Var running, Var batch, double share) {
  return running + (batch - running) * share;
}

constexpr void infer_batch_norm_training(Inference& in) {
  infer_batch_norm(in);
  for (Index i = 3; i < 5; ++i) in.result(in[i].dtype, in[i].shape);
}

constexpr Vec<Var> expand_batch_norm_training(Span<Var> operands, Attributes attributes) {
  const BatchMoments batch(operands[0]);
  const Var stretch = operands[1] / sqrt(batch.variance + attributes.as<ops::BatchNorm>().epsilon);
  const Var scaled = batch.deviation * along_channels(stretch, operands[0]);
  const auto running = [&](Var before, Var now) {
    const Var kept = before * attributes.as<ops::BatchNormTraining>().momentum;
    return kept + now * (1 - attributes.as<ops::BatchNormTraining>().momentum);
  };
  return {scaled + along_channels(operands[2], operands[0]), running(operands[3], batch.centre),
          running(operands[4], batch.variance)};
}

} // namespace detail

namespace ops {

/// (x, scale, bias, running mean, running variance) to the result and the next two statistics, in
/// which the old ones have the share `momentum`. It stays whole so that a `Trainer` finds the
/// statistics to update even where no output reads them.
inline constexpr Op batch_norm_training =
    detail::built_in({.name = "batch_norm_training",
                      .kind = Op::Kind::composite,
                      .min_operands = 5,
                      .attributes = fields_of<BatchNormTraining>,
                      .infer = detail::infer_batch_norm_training,
                      .expand = detail::expand_batch_norm_training});

} // namespace ops
} // namespace tenon::inline TENON_ABI
