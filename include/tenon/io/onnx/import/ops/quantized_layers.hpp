// The whole layers that ONNX Runtime's dynamic quantisation writes.
#pragma once

#include <tenon/io/onnx/import/ops/attention.hpp>
#include <tenon/io/onnx/import/ops/qlinear.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// An `LSTM` whose weights are 8-bit and transposed. Its input and state stay in floating point.
inline Results import_dynamic_quantize_lstm(Site& site) {
  for (const Index i : {1, 2}) {
    const Var bytes = with_rank(bytes_input(site, i), 3, join("input ", i));
    // A scale or a zero point is [directions] or [directions, gates].
    const auto parameter = [&](Index input) {
      return reshape_to(site.input(input), {extent_of(bytes, 0), 1, -1});
    };
    const Var scale = parameter(6 + 2 * i);
    site.replace_input(i, transpose(scaled_back(bytes, scale, parameter(7 + 2 * i))));
  }
  return import_lstm(site);
}

/// Which keys input 5 lets be seen, as [batch, 1, queries or 1, keys]. A vector holds the end of
/// each sequence, and then, if it is twice as long as the batch, each start.
inline Var keys_in_mask(Site& site, Var keys) {
  const Var mask = as_int64(with_rank(site.input(5), 1, 3, "the mask"));
  if (mask.rank() > 1) return unsqueeze(mask != 0, mask.rank() == 2 ? Ints{1, 2} : Ints{1});
  const Var batch = extent_of(site.input(), 0);
  const Var bounds = pad_axis(mask, 0, 0, batch * 2 - extent_of(mask, 0));
  const Var ends = along(slice_between(bounds, 0, 0, batch), 0, 4);
  const Var starts = along(slice_between(bounds, 0, batch, batch * 2), 0, 4);
  const Var has_begun = keys >= starts;
  return has_begun & (keys < ends);
}

inline Results import_qattention(Site& site) {
  constexpr float usual_fill = -10000;
  if (site.flag("do_rotary") || site.flag("past_present_share_buffer"))
    fail(ErrorKind::unsupported, "rotary embeddings and shared caches are not supported");
  const Bytes x = bytes_input(site, 0, 6);
  const Var sums = with_rank(multiply_bytes(x, bytes_input(site, 1, 7)), 3, "the projection");
  const Var x_scale = scale_input(site, 3);
  const Var projected = scaled_sums(sums, x_scale * scale_input(site, 4)) + widened(site.input(2));
  const Index width = fixed_extent(projected, 2, "the weight's width") / 3;
  Vec<Var> parts; // the query, the key and the value
  for (Index i = 0; i < 3; ++i) {
    parts.push_back(
        split_heads(site, slice(projected, 2, i * width, (i + 1) * width), "num_heads"));
    if (i > 0 && site.has(8)) parts[i] = concat({widened(pick(site.input(8), i - 1)), parts[i]}, 2);
  }
  const DType dtype = site.input(2).dtype();
  const Var present = cast(stack({parts[1], parts[2]}, 0), dtype);

  const Var keys = range(extent_of(parts[1], 2));
  const Var zero = site.graph.scalar(DType::f32, 0);
  Var bias = zero;
  const double fill = site.real("mask_filter_value", usual_fill);
  if (site.has(5)) bias = where(keys_in_mask(site, keys), zero, fill);
  if (site.flag("unidirectional")) {
    const Var earlier = extent_of(parts[1], 2) - extent_of(parts[0], 2);
    bias = where(keys <= coordinates(parts[0], 2) + earlier, bias,
                 std::numeric_limits<float>::lowest());
  }
  if (bias.id() != zero.id()) parts.push_back(bias);
  double scale = site.real("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<double>(parts[0].extent(3)));
  const Var y = site.graph.add(ops::attention, parts, ops::Attention{scale});
  return {cast(merge_heads(site, y), dtype), present};
}

inline constexpr Entry quantized_layer_entries[] = {
    {"com.microsoft.DynamicQuantizeLSTM", 1,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     import_dynamic_quantize_lstm},
    {"com.microsoft.QAttention", 1,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     import_qattention},
};

} // namespace tenon::inline TENON_ABI::detail::importer
