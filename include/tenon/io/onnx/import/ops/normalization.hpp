// Normalisation layers.
#pragma once

#include <tenon/io/onnx/import/ops/reductions.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/batch_norm_training.hpp>
#include <tenon/ops/group_norm.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

struct Moments {
  Var mean;
  Var variance;
};

inline Moments moments(Var x, IntSpan axes) {
  const Var rough = mean(x, axes, Reduced::keep);
  return {rough + mean(x - rough, axes, Reduced::keep), variance_over(x, axes)};
}

inline Results batch_norm_in_training(Site& site, double epsilon, double momentum) {
  DType dtype = DType::f32;
  for (Index i = 0; i < 5; ++i)
    if (site.input(i).dtype() == DType::f64) dtype = DType::f64;
  Vec<Var> operands;
  for (Index i = 0; i < 5; ++i) operands.push_back(cast(site.input(i), dtype));
  const Var y = site.graph.add(ops::batch_norm_training, operands,
                               ops::BatchNormTraining{{epsilon}, momentum});
  return {cast(y, site.input().dtype()), cast(y.result(1), site.input(3).dtype()),
          cast(y.result(2), site.input(4).dtype())};
}

inline Results import_batch_normalization(Site& site) {
  const Var given = with_rank(site.input(), 1, max_rank, "the input");
  const double epsilon = site.real("epsilon", 1e-5F);
  const double momentum = site.real("momentum", 0.9F);
  if (site.flag("training_mode")) return batch_norm_in_training(site, epsilon, momentum);
  if (site.wants(1) || (site.opset < 7 && !site.flag("is_test", true)))
    fail(ErrorKind::unsupported, "training is supported only with 'training_mode', from opset 14");
  // Without 'spatial', each element of a sample has its own statistics.
  const bool is_flattened = !site.flag("spatial", true) || given.rank() == 1;
  Vec<Var> operands{is_flattened ? flatten(given, 1) : given};
  for (Index i = 1; i < 5; ++i) operands.push_back(as_vector(site.input(i)));
  // Statistics may be more precise than the input.
  for (const Var operand : operands.span().from(1))
    if (operand.dtype() != operands[0].dtype())
      operands[0] = operand.dtype() == DType::f64 ? cast(operands[0], DType::f64)
                                                  : at_least_single(operands[0]);
  for (Var& operand : operands) operand = cast(operand, operands[0].dtype());
  const Var y =
      cast(site.graph.add(ops::batch_norm, operands, ops::BatchNorm{epsilon}), given.dtype());
  return is_flattened ? reshape(y, shape_of(given)) : y;
}

inline NormOptions norm_options(Site& site, Index rank) {
  site.ignore("stash_type"); // Statistics are always taken in at least single precision.
  return {.axis = static_cast<int>(site.axis(-1, rank)),
          .epsilon = static_cast<float>(site.real("epsilon", 1e-5F))};
}

inline Results import_layer_normalization(Site& site) {
  const Var x = site.input();
  const NormOptions options = norm_options(site, x.rank());
  const Var bias = site.has(2) ? site.input(2) : neutral(x, options.axis, 0);
  const Var y = layer_norm(x, site.input(1), bias, options);
  if (!site.wants(1) && !site.wants(2)) return y;
  const DType stashed = site.dtype("stash_type", DType::f32);
  const Moments stats = moments(widened(x), iota(options.axis, x.rank()));
  return {y, cast(stats.mean, stashed), cast(1 / sqrt(stats.variance + options.epsilon), stashed)};
}

inline Results import_rms_normalization(Site& site) {
  const Var x = site.input();
  const Var scale = site.input(1);
  const NormOptions options = norm_options(site, x.rank());
  if (scale.dtype() == x.dtype()) return rms_norm(x, scale, options);
  return cast(rms_norm(x, neutral(x, options.axis, 1), options), scale.dtype()) * scale;
}

/// ONNX Runtime's form of RMS norm, which can also give the factor that it applied.
inline Results import_simplified_layer_normalization(Site& site) {
  Results results = import_rms_normalization(site);
  if (!site.wants(1)) return results;
  const Var x = widened(site.input());
  const NormOptions options = norm_options(site, x.rank());
  const Var energy = mean(x * x, iota(options.axis, x.rank()), Reduced::keep);
  results.values.push_back(
      cast(1 / sqrt(energy + options.epsilon), site.dtype("stash_type", DType::f32)));
  return results;
}

inline Var normalized_groups(Site& site, Var x, Var groups) {
  return group_normalized(x, groups, norm_options(site, 3).epsilon);
}

inline Var channel_affine(Site& site, Var x) {
  const Var scale = site.wide_input(1);
  return site.narrowed(scale_and_shift_channels(x, scale, site.wide_input(2)));
}

inline Results import_instance_normalization(Site& site) {
  const Var x = with_rank(site.wide_input(), 2, max_rank, "the input");
  return channel_affine(site, reshape(normalized_groups(site, x, extent_of(x, 1)), shape_of(x)));
}

/// The scale and bias are for each group until opset 21, and then for each channel.
inline Results import_group_normalization(Site& site) {
  const Var x = with_rank(site.wide_input(), 2, max_rank, "the input");
  const Index groups = site.positive("num_groups");
  if (!is_symbolic(x.extent(1)) && x.extent(1) % groups != 0)
    fail(groups, " groups do not divide ", x.extent(1), " channels");
  const Var rows = normalized_groups(site, x, site.graph.integers({groups}));
  if (site.opset < 21) return reshape(channel_affine(site, rows), shape_of(x));
  return channel_affine(site, reshape(rows, shape_of(x)));
}

inline Results import_mean_variance_normalization(Site& site) {
  const Var x = widened(site.input());
  Ints axes = site.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = iota(0, x.rank());
  const Var spread = sqrt(moments(x, axes).variance);
  return site.narrowed(deviations(x, axes) / (spread + site.real("epsilon", 1e-9F)));
}

inline Results import_lp_normalization(Site& site) {
  const Var x = site.wide_input();
  const Reducer over{site.graph.integers({site.axis(-1, x.rank())})};
  const Index p = site.integer("p", 2);
  if (p != 1 && p != 2) fail("attribute 'p' cannot be ", p);
  const Var norm = p == 1 ? l1_norm(x, over) : l2_norm(x, over);
  // ONNX's tests of opset 22 give NaN for a vector of zeros, where runtimes have given zeros.
  return site.narrowed(x / (site.opset < 22 ? where(norm == 0, 1, norm) : norm));
}

/// The mean of squares over neighbouring channels is a pooling in which the pixels are the
/// channels.
inline Var local_response(Site& site, Var x) {
  const auto size = static_cast<int>(site.positive("size"));
  const Var planes = reshape_to(x * x, {extents_of(x, 0, 2), count_of(x, 2, x.rank())});
  const Var energy = average_pool(
      move_axis(planes, 1, 2),
      {.window = size, .stride = 1, .pad = {(size - 1) / 2, size / 2}, .counts_padding = true});
  const Var base = reshape(move_axis(energy, 2, 1), shape_of(x)) * site.real("alpha", 1e-4F) +
                   site.real("bias", 1);
  constexpr float usual_power = 0.75F; // which two roots give far sooner than a power does
  const double power = site.real("beta", usual_power);
  return x / (power == usual_power ? sqrt(base) * sqrt(sqrt(base)) : pow(base, power));
}

inline Results import_lrn(Site& site) {
  return rounded_once(with_rank(site.input(), 2, max_rank, "the input"),
                      [&](Var x) { return local_response(site, x); });
}

inline constexpr Entry normalization_entries[] = {
    {"BatchNormalization", 1, "epsilon is_test momentum spatial training_mode",
     import_batch_normalization},
    {"GroupNormalization", 18, "epsilon num_groups stash_type", import_group_normalization},
    {"InstanceNormalization", 1, "epsilon", import_instance_normalization},
    {"LRN", 1, "alpha beta bias size", import_lrn},
    // ONNX Runtime's optimiser writes it in any opset, with the meaning that it got in 17.
    {"LayerNormalization", 1, "axis epsilon stash_type", import_layer_normalization},
    {"LpNormalization", 1, "axis p", import_lp_normalization},
    {"MeanVarianceNormalization", 9, "axes epsilon", import_mean_variance_normalization},
    {"RMSNormalization", 23, "axis epsilon stash_type", import_rms_normalization},
    // ONNX Runtime's optimiser writes this too in the standard domain.
    {"SimplifiedLayerNormalization", 1, "axis epsilon stash_type",
     import_simplified_layer_normalization},
};

} // namespace tenon::inline TENON_ABI::detail::importer
