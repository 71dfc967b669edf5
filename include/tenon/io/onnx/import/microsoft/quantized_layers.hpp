// The whole layers that ONNX Runtime's dynamic quantisation writes.
#pragma once

#include <tenon/io/onnx/import/microsoft/fused_attention.hpp>
#include <tenon/io/onnx/import/microsoft/qlinear.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// An `LSTM` whose weights are 8-bit and transposed. The whole input is rounded to bytes with
/// one scale, and so is the state at each step.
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
  return import_lstm<true>(site);
}

inline Results import_qattention(Site& site) {
  const Bytes x = bytes_input(site, 0, 6);
  const Var sums = with_rank(multiply_bytes(x, bytes_input(site, 1, 7)), 3, "the projection");
  const Var x_scale = scale_input(site, 3);
  const Var projected = scaled_sums(sums, x_scale * scale_input(site, 4)) + widened(site.input(2));
  return attend_to_projection(site, projected, site.input(2).dtype(),
                              {.mask = site.optional_input(5)}, site.optional_input(8));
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
