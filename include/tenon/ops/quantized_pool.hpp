// Averages of 8-bit tensors, composed so that their sums are integers, and so exact.
#pragma once

#include <tenon/ops/integer_conv.hpp>
#include <tenon/ops/pool.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The most products of two bytes, each less its zero point, whose sum int32 is sure to hold.
inline constexpr Index most_byte_products = std::numeric_limits<std::int32_t>::max() / (255 * 255);
/// The same for the bytes themselves.
inline constexpr Index most_byte_terms = std::numeric_limits<std::int32_t>::max() / 255;

/// Whether the node gives the float32 values of 8-bit integers that share one scale.
constexpr bool dequantizes_bytes(Var real) {
  return real->is(ops::dequantize) && real.dtype() == DType::f32 &&
         is_byte(real.operand(0).dtype()) && real.operand(1).rank() == 0;
}

/// The sum of each window of `pool`, as a depthwise convolution with ones.
constexpr Var window_sums(Var bytes, Var zero_point, const ops::AveragePool& pool) {
  Graph& graph = bytes.graph();
  const Index channels = bytes.extent(1);
  const Var ones = expand(graph.scalar(DType::i8, 1), concatenated({channels, 1}, pool.window));
  return graph.add(ops::integer_conv, {bytes, ones, zero_point, graph.scalar(DType::i8, 0)},
                   ops::Conv{{pool.strides, pool.pads, pool.dilations}, channels});
}

/// `quantize(average, scale, zero_point)` in integers, where `average` is the mean or the average
/// pool of a node that `dequantizes_bytes`. Holds nothing unless the divisor is one known number.
constexpr Var quantized_average(Var average, Var scale, Var zero_point) {
  const Var real = average.operand(0);
  Var sums;
  Index count = 1;
  if (average->is(ops::reduce_mean)) {
    const Var axes = average.operand(1);
    if (!axes->has_integers()) return {};
    for (const Index axis : axes->traced) count = multiply_dimensions(count, real.extent(axis));
    if (count < 1 || count > most_byte_terms) return {};
    const Var terms = centered(real.operand(0), real.operand(2), DType::i32);
    sums = real.graph().add(ops::reduce_sum, {terms, axes});
  } else {
    const auto pool = average->attributes.as<ops::AveragePool>();
    for (const Index extent : pool.window) count = multiply_dimensions(count, extent);
    if (pool.rounds_up || (pool.is_padded() && !pool.counts_padding) || real.extent(1) < 1 ||
        count < 1 || count > most_byte_products)
      return {};
    sums = window_sums(real.operand(0), real.operand(2), pool);
  }
  // Only an even count gives halves, which a rounded reciprocal would push to one side.
  if (count % 2 == 0 && (count & (count - 1)) != 0) {
    const Var total = cast(sums, DType::f32) * real.operand(1);
    return saturated(total / count / scale, zero_point);
  }
  const Var factor = real.operand(1) / (scale * count);
  return requantize(sums, real.graph().scalar(DType::i32, 0), factor, zero_point, 1);
}

} // namespace tenon::inline TENON_ABI::detail
