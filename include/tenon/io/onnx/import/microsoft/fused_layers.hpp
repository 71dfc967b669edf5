// The layers that ONNX Runtime's optimisers fuse, taken apart again for Tenon's rules and planner.
#pragma once

#include <tenon/io/onnx/import/microsoft/qlinear.hpp>
#include <tenon/io/onnx/import/ops/normalization.hpp>
#include <tenon/io/onnx/import/ops/products.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Var plus_wide(Site& site, Var x, Index i) {
  return site.has(i) ? x + site.wide_input(i) : x;
}

inline Results import_quick_gelu(Site& site) {
  return rounded_once(site.input(), [&](Var x) {
    const double alpha = site.real("alpha", 1.702F);
    return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
  });
}

inline Results import_bias_split_gelu(Site& site) {
  const Var x = with_rank(site.wide_input(), 1, max_rank, "the input") + site.wide_input(1);
  const Var half = extent_of(x, -1) / 2;
  const Var gate = gelu(slice_between(x, -1, half, to_end));
  return site.narrowed(slice_between(x, -1, 0, half) * gate);
}

/// The rows of the bias repeat each in turn, or with no 'is_inner_broadcast', all together.
inline Results import_bias_softmax(Site& site) {
  const Var x = site.wide_input();
  const Var rows = flatten(x, site.axis(1, x.rank()));
  const Var width = extent_of(rows, 1);
  const Var given = site.wide_input(1);
  const Var count = count_of(given, 0, given.rank()) / max(width, 1);
  const Var repeats = extent_of(rows, 0) / max(count, 1);
  const bool is_inner = site.flag("is_inner_broadcast");
  const Var scores =
      is_inner ? reshape_to(rows, {count, repeats, width}) + reshape_to(given, {count, 1, width})
               : reshape_to(rows, {repeats, count, width}) + reshape_to(given, {count, width});
  return site.narrowed(reshape(softmax(scores), shape_of(x)));
}

/// The activation that the attribute 'activation' names, with the parameters that were given.
inline Var fused_activation(Site& site, Var x, Span<float> parameters) {
  if (!site.is_set("activation")) return x;
  const std::string& name = site.attribute("activation", AttributeKind::s).s;
  if (name == "HardSwish") return hard_swish(x);
  if (name == "Clip" || name == "Selu" || name == "ParametricSoftplus") {
    if (parameters.size() != 2) fail("the activation '", name, "' needs two parameters");
    if (name == "Clip") return clip(x, parameters[0], parameters[1]);
    if (name == "Selu") return exponential_unit(x, parameters[0]) * parameters[1];
    return softplus(x * parameters[1]) * parameters[0];
  }
  const Activation known = activation_named(name);
  return known.apply(x, !parameters.empty() ? parameters[0] : known.alpha,
                     parameters.size() > 1 ? parameters[1] : known.beta);
}

/// Imports the node with `import` in at least single precision, and leaves the result so.
inline Var unrounded(Site& site, Results (*import)(Site&)) {
  for (Index i = site.input_count() - 1; i >= 0; --i)
    if (site.has(i)) site.replace_input(i, site.wide_input(i));
  return import(site).values[0].tensor();
}

inline Results import_fused_conv(Site& site) {
  if (site.input_count() > 4) fail("there are more than 4 inputs");
  const DType dtype = site.input().dtype();
  const Var y = plus_wide(site, unrounded(site, import_conv), 3);
  const Span<float> parameters =
      site.is_set("activation_params")
          ? site.attribute("activation_params", AttributeKind::floats).floats
          : Span<float>();
  return cast(fused_activation(site, y, parameters), dtype);
}

inline Results import_fused_gemm(Site& site) {
  if (site.input_count() > 3) fail("there are more than 3 inputs");
  const DType dtype = site.input().dtype();
  Vec<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"})
    if (site.is_set(name)) parameters.push_back(site.attribute(name, AttributeKind::f).f);
  return cast(fused_activation(site, unrounded(site, import_gemm), parameters), dtype);
}

inline Results import_fused_matmul(Site& site) {
  const double alpha = site.real("alpha", 1);
  const auto operand = [&](Index i, char letter) {
    Var x = alpha == 1 ? site.input(i) : site.wide_input(i);
    if (site.flag(join("transBatch", letter)))
      x = move_axis(with_rank(x, 3, max_rank, "a batch"), 0, -2);
    return site.flag(join("trans", letter)) && x.rank() > 1 ? transpose(x) : x;
  };
  const Var a = operand(0, 'A');
  return site.narrowed(scaled(matmul(a, operand(1, 'B')), alpha));
}

/// A layer on images whose channels are last, in its first `images` inputs and in its result.
inline Results with_channels_last(Site& site, Results (*import)(Site&), Index images = 1) {
  for (Index i = 0; i < images; ++i)
    site.replace_input(i, move_axis(with_rank(site.input(i), 3, max_rank, "an input"), -1, 1));
  return move_axis(import(site).values[0].tensor(), 1, -1);
}

inline NormOptions fused_norm_options(Site& site) {
  return {.epsilon = static_cast<float>(site.real("epsilon", 1e-12F))};
}

/// (x, skip, scale, the norm's bias if it `Centres`, a bias for x). The sum is the fourth result.
template <bool Centres> Results import_skip_norm(Site& site) {
  const Var x = with_rank(site.wide_input(), 1, max_rank, "the input");
  // Beside x, the bias can join the product that made it.
  const Var biased = plus_wide(site, x, Centres ? 4 : 3);
  const Var total = biased + site.wide_input(1);
  const NormOptions options = fused_norm_options(site);
  const Var scale = cast(site.input(2), x.dtype());
  const Ints last{x.rank() - 1};
  Var y;
  Moments statistics;
  if (Centres) {
    const Var bias = site.has(3) ? cast(site.input(3), x.dtype()) : neutral(total, last[0], 0);
    y = layer_norm(total, scale, bias, options);
    statistics = moments(total, last);
  } else {
    y = rms_norm(total, scale, options);
    statistics.variance = mean(total * total, last, Reduced::keep);
    statistics.mean = full_like(statistics.variance, 0);
  }
  return {site.narrowed(y), cast(statistics.mean, DType::f32),
          cast(1 / sqrt(statistics.variance + options.epsilon), DType::f32), site.narrowed(total)};
}

/// `stored(i, indices)` gives the real values of input `i`, or of those rows of it.
template <class Stored>
Results embedded_and_normalized(Site& site, DType dtype, Var positions, const Stored& stored) {
  const Var words = with_rank(site.input(0), 2, "'input_ids'");
  if (site.has(1) != site.has(4)) fail("the segments need both their ids and their embedding");
  Var total = stored(2, words);
  total = total + stored(3, positions.has_value() ? positions : range(extent_of(words, 1)));
  if (site.has(1)) total = total + stored(4, site.input(1));
  const Var scale = stored(5, Var());
  const Var y = layer_norm(total, scale, stored(6, Var()), fused_norm_options(site));
  const Var lengths = site.has(7)
                          ? sum(cast(with_rank(site.input(7), 2, "the mask") == 1, DType::i32), {1})
                          : zeros(DType::i32, extent_of(words, 0));
  return {cast(y, dtype), lengths, cast(total, dtype)};
}

inline Var rows_or_all(Var table, Var indices) {
  return indices.has_value() ? gather(table, indices) : table;
}

inline Results import_embed_layer_normalization(Site& site) {
  site.ignore("mask_index_type"); // It only says whether the lengths are wanted.
  return embedded_and_normalized(
      site, site.input(2).dtype(), site.optional_input(8),
      [&](Index i, Var indices) { return at_least_single(rows_or_all(site.input(i), indices)); });
}

/// The five tables are bytes. Their scales are the inputs from 8 on, and their zero points from 13.
inline Results import_qembed_layer_normalization(Site& site) {
  return embedded_and_normalized(site, DType::f32, Var(), [&](Index i, Var indices) {
    const Bytes table = bytes_input(site, i, i + 11);
    return dequantize(rows_or_all(table.values, indices), as_scalar(scale_input(site, i + 6)),
                      table.zero_point);
  });
}

template <bool Skips> Results import_fused_group_norm(Site& site) {
  const bool is_channels_last = site.flag("channels_last", true);
  const auto channels_first = [&](Var x) { return is_channels_last ? move_axis(x, -1, 1) : x; };
  const auto as_given = [&](Var x) {
    return site.narrowed(is_channels_last ? move_axis(x, 1, -1) : x);
  };
  Var x = channels_first(with_rank(site.wide_input(), 4, "the input"));
  if (Skips) {
    const Var skip = site.wide_input(3);
    x = x + (skip.rank() == 2 ? unsqueeze(skip, {2, 3}) : channels_first(skip));
    if (site.has(4)) x = x + along_channels(site.wide_input(4), x);
  }
  const Var groups = site.graph.integers({site.positive("groups")});
  const Var normal = reshape(normalized_groups(site, x, groups), shape_of(x));
  const Var stretched = normal * along_channels(cast(site.input(1), x.dtype()), x);
  const Var y = stretched + along_channels(cast(site.input(2), x.dtype()), x);
  return {as_given(site.flag("activation") ? silu(y) : y), as_given(x)};
}

inline constexpr Entry fused_layer_entries[] = {
    {"com.microsoft.BiasAdd", 1, "",
     [](Site& site) -> Results {
       const Var biased = site.wide_input() + site.wide_input(1);
       return site.narrowed(biased + site.wide_input(2));
     }},
    {"com.microsoft.BiasGelu", 1, "",
     [](Site& site) -> Results {
       return site.narrowed(gelu(site.wide_input() + site.wide_input(1)));
     }},
    {"com.microsoft.BiasSoftmax", 1, "axis is_inner_broadcast", import_bias_softmax},
    {"com.microsoft.BiasSplitGelu", 1, "", import_bias_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, "epsilon mask_index_type",
     import_embed_layer_normalization},
    {"com.microsoft.FastGelu", 1, "",
     [](Site& site) -> Results {
       return site.narrowed(gelu_tanh(plus_wide(site, site.wide_input(), 1)));
     }},
    {"com.microsoft.FusedConv", 1,
     "activation activation_params auto_pad dilations group kernel_shape pads strides",
     import_fused_conv},
    {"com.microsoft.FusedGemm", 1,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     import_fused_gemm},
    {"com.microsoft.FusedMatMul", 1, "alpha transA transB transBatchA transBatchB",
     import_fused_matmul},
    {"com.microsoft.Gelu", 1, "", direct<ops::gelu>},
    {"com.microsoft.GemmFastGelu", 1, "",
     [](Site& site) -> Results {
       const Var product = matmul(site.wide_input(), site.wide_input(1));
       return site.narrowed(gelu_tanh(plus_wide(site, product, 2)));
     }},
    {"com.microsoft.GroupNorm", 1, "activation channels_last epsilon groups",
     import_fused_group_norm<false>},
    {"com.microsoft.NhwcConv", 1, conv_attributes,
     [](Site& site) { return with_channels_last(site, import_conv, 2); }},
    {"com.microsoft.NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides",
     [](Site& site) { return with_channels_last(site, import_max_pool); }},
    {"com.microsoft.QEmbedLayerNormalization", 1, "epsilon", import_qembed_layer_normalization},
    {"com.microsoft.QLinearConv", 1,
     "auto_pad channels_last dilations group kernel_shape pads strides",
     [](Site& site) {
       return site.flag("channels_last") ? with_channels_last(site, import_qlinear_conv)
                                         : import_qlinear_conv(site);
     }},
    {"com.microsoft.QuickGelu", 1, "alpha", import_quick_gelu},
    {"com.microsoft.SkipGroupNorm", 1, "activation channels_last epsilon groups",
     import_fused_group_norm<true>},
    {"com.microsoft.SkipLayerNormalization", 1, "epsilon", import_skip_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "epsilon", import_skip_norm<false>},
    {"com.microsoft.TransposeMatMul", 1, "alpha transA transB", import_fused_matmul},
};

} // namespace tenon::inline TENON_ABI::detail::importer
