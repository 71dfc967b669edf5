// Turns floating-point operators between `dequantize` and `quantize` into integer ones.
//
// None of these reads a weight to choose its arithmetic, so a declared model and an imported one
// give the same bits.
#pragma once

#include <tenon/rewrite/rules/quantized_views.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

/// A product's second operand, which is `m[w]` or a transpose of that matrix.
struct QuantizedWeight {
  constexpr explicit QuantizedWeight(const Match& m)
      : values(m[w].operand(0)), scale(m[w].operand(1)), zero_point(m[w].operand(2)),
        how(m[w]->attributes.as<ops::Quantization>()), is_transposed(m.has(t)),
        output_axis(m.root()->is(ops::conv) || is_transposed ? 0 : values.rank() - 1),
        is_usable(
            is_byte(values.dtype()) &&
            (!is_transposed || m[t]->attributes.as<ops::Transpose>().order == IntSpan{1, 0})) {}

  Var values;
  Var scale;
  Var zero_point;
  ops::Quantization how;
  bool is_transposed;
  Index output_axis; ///< of `values`
  bool is_usable;

  /// Whether each output has one scale, which can then be applied after its sum.
  constexpr bool scales_outputs() const {
    return scale.rank() == 0 || (how.block == 0 && how.axis == output_axis);
  }
};

constexpr Var dequantized_sums(Var sums, Var scale, Index axis) {
  return add_quantization(ops::dequantize, sums, scale, sums.graph().scalar(DType::i32, 0), axis,
                          0);
}

constexpr Var multiply_integers(Match& m) {
  const Var root = m.root();
  const QuantizedWeight weight(m);
  if (!dequantizes_bytes(m[x]) || !weight.is_usable || !weight.scales_outputs())
    return m.decline("a scale changes within a sum, or the values are not bytes");
  const bool is_conv = root->is(ops::conv);
  const IntSpan window = root.operand(1).shape().from(1);
  const Index depth = !is_conv            ? root.operand(1).extent(-2)
                      : is_static(window) ? product(window)
                                          : unknown;
  if (is_symbolic(depth) || depth > most_byte_products)
    return m.decline("the sums might not fit in int32");
  const Var values = weight.is_transposed ? transpose(weight.values) : weight.values;
  const Var sums = internals(m.graph()).add_encoded(
      is_conv ? ops::integer_conv : ops::integer_matmul,
      {m[x].operand(0), values, m[x].operand(2), weight.zero_point}, root->attributes);
  return dequantized_sums(sums, m[x].operand(1) * weight.scale, channel_axis(root));
}

constexpr Var multiply_by_quantized_weight(Match& m) {
  const QuantizedWeight weight(m);
  if (!weight.is_usable || weight.values.rank() != 2 || m[w]->size() <= 0)
    return m.decline("the weight is not a matrix of bytes");
  const Index input_axis = 1 - weight.output_axis;
  const bool has_blocks = weight.how.block != 0 && weight.how.axis == input_axis;
  if (!has_blocks && !weight.scales_outputs()) return m.decline("the blocks lie across outputs");
  const auto by_block = [&](Var parameter) {
    if (has_blocks) return parameter;
    const Var outputs = expand(parameter, {weight.values.extent(weight.output_axis)});
    return unsqueeze(outputs, {input_axis});
  };
  const Var scale = by_block(weight.scale);
  const Var zero = weight.zero_point.rank() == 0 ? weight.zero_point : by_block(weight.zero_point);
  const bool is_packed = weight.values->is(ops::unpack_int4);
  return dequantize_matmul(m[x], is_packed ? weight.values.operand(0) : weight.values, scale, zero,
                           {.block = has_blocks ? weight.how.block : m[w].extent(input_axis),
                            .bits = is_packed ? int4_bits : 8,
                            .is_transposed = weight.is_transposed});
}

/// `values` as one number, or as a vector; they vary along one axis at most.
constexpr Var as_channels(Var values) {
  return values->size() == 1 ? reshape(values, IntSpan()) : reshape(values, {values->size()});
}

constexpr Index channel_axis_of_sums(Var sums) {
  return sums->is(ops::integer_conv) ? 1 : sums.rank() - 1;
}

/// Files spell the end of a dynamically quantised layer as a cast and a product.
constexpr Var scale_sums(Match& m) {
  const Index axis = channel_axis_of_sums(m[p]);
  if (m.root().dtype() != DType::f32 || !varies_only_along(m[s], m[p], axis))
    return m.decline("the scale is not one float32 for each channel");
  return dequantized_sums(m[p], as_channels(m[s]), axis);
}

/// Folding a batch norm leaves a factor on the weights, which belongs in their scales.
constexpr Var fold_factor_into_scale(Match& m) {
  const Var real = m[w];
  auto how = real->attributes.as<ops::Quantization>();
  if (!can_regroup(m)) return {};
  if (how.block != 0 || !varies_only_along(m[s], real, how.axis))
    return m.decline("the factor is not one value for each scale");
  const Var scale = real.operand(1) * as_channels(m[s]);
  return add_quantization(ops::dequantize, real.operand(0), scale, real.operand(2), how.axis, 0);
}

constexpr bool quantizes_to_bytes(Match& m) {
  const Var root = m.root();
  const bool has_scalar_bounds =
      !m.has(c) || m[c]->is(ops::relu) || m[c].operand(1).rank() + m[c].operand(2).rank() == 0;
  return m.require(is_byte(root.dtype()) && root.operand(1).dtype() == DType::f32 &&
                       root.operand(1).rank() == 0 && has_scalar_bounds,
                   "the result is not bytes with one scale");
}

/// Whether the root saturates wherever the clamp `m[c]` would act.
constexpr bool saturation_clamps(const Match& m) {
  const Var root = m.root();
  if (!has_positive_scale(m, root) || !m.is_number(root.operand(2))) return false;
  const auto steps_from_end = [&](double bound, Reduction end) {
    return bound / m.number(root.operand(1)) + m.number(root.operand(2)) -
           reduction_identity<double>(end, root.dtype());
  };
  // A bound that is well under half a step from the end of the range rounds to it.
  constexpr double near = 0.25;
  if (m[c]->is(ops::relu)) return steps_from_end(0, Reduction::max) < near;
  return m.is_number(m[c].operand(1)) && m.is_number(m[c].operand(2)) &&
         steps_from_end(m.number(m[c].operand(1)), Reduction::max) < near &&
         steps_from_end(m.number(m[c].operand(2)), Reduction::min) > -near;
}

/// Quantising keeps or reverses the order of values, so the clamp can come after it.
constexpr Var with_clamp(const Match& m, Var bytes) {
  if (!m.has(c) || saturation_clamps(m)) return bytes;
  const auto bound = [&](Index operand, float of_relu) {
    return m[c]->is(ops::relu) ? m.graph().scalar(DType::f32, of_relu) : m[c].operand(operand);
  };
  const Var real_high = bound(2, std::numeric_limits<float>::infinity());
  const Var low = with_operand(m.root(), 0, min(bound(1, 0), real_high));
  const Var high = with_operand(m.root(), 0, real_high);
  const Var least = min(low, high);
  return clip(bytes, least, max(low, high));
}

constexpr Var requantize_sums(Match& m) {
  const Var sums = m[p];
  const Index axis = channel_axis_of_sums(sums);
  const auto how = m[y]->attributes.as<ops::Quantization>();
  if (!quantizes_to_bytes(m)) return {};
  if (how.block != 0 || (m[s].rank() != 0 && how.axis != axis) ||
      (m.has(b) && !varies_only_along(m[b], sums, axis)))
    return m.decline("the scale or the bias is not one value for each channel");
  Var scale = m[s];
  Var bias = m.graph().scalar(DType::i32, 0);
  if (m.has(b)) {
    // The bias is counted in steps of the sums. A channel of zeros may have a scale of zero, and
    // any scale as small as this leaves nothing of an int32 either.
    constexpr float negligible = 0x1p-90F;
    const Var is_negligible = abs(scale) < negligible;
    scale = where(is_negligible, negligible, scale);
    bias = as_channels(m[b]) / scale;
  }
  const Var factor = scale / m.root().operand(1);
  return with_clamp(m, requantize(sums, bias, factor, m.root().operand(2), axis));
}

constexpr Var add_bytes(Match& m) {
  if (!quantizes_to_bytes(m)) return {};
  if (!dequantizes_bytes(m[a]) || !dequantizes_bytes(m[b]))
    return m.decline("a term is not bytes with one scale");
  Vec<Var> operands = operands_of(m[a]);
  operands.append(operands_of(m[b]));
  operands.append({m.root().operand(1), m.root().operand(2)});
  return with_clamp(m, m.graph().add(ops::quantized_add, operands));
}

constexpr Var clamp_bytes(Match& m) {
  if (!quantizes_to_bytes(m)) return {};
  return with_clamp(m, with_operand(m.root(), 0, m[y]));
}

constexpr bool is_average(const Op& op) {
  return op == ops::reduce_mean || op == ops::average_pool;
}

constexpr Var average_bytes(Match& m) {
  if (!quantizes_to_bytes(m)) return {};
  if (!dequantizes_bytes(m[p].operand(0))) return m.decline("it averages no bytes");
  const Var bytes = quantized_average(m[p], m.root().operand(1), m.root().operand(2));
  if (!bytes.has_value()) return m.decline("the divisor is not one known number");
  return m.has(v) ? with_operand(m[v], 0, bytes) : bytes;
}

constexpr bool is_integer_product(const Op& op) {
  return op == ops::integer_conv || op == ops::integer_matmul;
}
constexpr bool is_conv_or_matmul(const Op& op) { return op == ops::conv || op == ops::matmul; }

template <int Size> constexpr auto clamp_of(const Pattern<Size>& part) {
  return once(as(c, either(relu(part), clip(part, any, any))));
}

/// A `quantize` of `part`, with or without a clamp between them.
template <int Size> constexpr auto quantized(const Pattern<Size>& part) {
  return node(ops::quantize, either(clamp_of(part), part), any, any);
}

template <class Deferred>
inline constexpr auto dequantized_weight =
    either(as(w, dequantized<Deferred>), as(t, node(ops::transpose, as(w, dequantized<Deferred>))));
template <class> inline constexpr auto integer_sums = as(p, node(is_integer_product));
template <class Deferred>
inline constexpr auto real_sums = once(as(y, node(ops::dequantize, integer_sums<Deferred>, s, 0)));
template <class> inline constexpr auto any_average = once(as(p, node(is_average)));

// clang-format off
template <class Deferred = void>
inline constexpr auto integer_layers = rule_set(
    rule("integer-product",
         node(is_conv_or_matmul, as(x, dequantized<Deferred>), dequantized_weight<Deferred>),
         multiply_integers, Changes::rounding),
    rule("dequantize-in-product", node(ops::matmul, varying(x), fixed(dequantized_weight<Deferred>)),
         multiply_by_quantized_weight),
    rule("dequantize-sums", once(node(ops::cast, integer_sums<Deferred>)) * s, scale_sums),
    rule("factor-into-scale", fixed(as(w, dequantized<Deferred>)) * fixed(s), fold_factor_into_scale,
         Changes::rounding),
    rule("requantize", quantized(either(real_sums<Deferred>, once(real_sums<Deferred> + fixed(b)))),
         requantize_sums, Changes::rounding),
    rule("quantized-add", quantized(once(as(a, dequantized<Deferred>) + as(b, dequantized<Deferred>))),
         add_bytes, Changes::rounding),
    rule("clamp-bytes", node(ops::quantize, clamp_of(as(y, dequantized<Deferred>)), any, any),
         clamp_bytes, Changes::rounding),
    rule("quantized-average",
         node(ops::quantize,
              either(any_average<Deferred>, once(as(v, node(ops::reshape, any_average<Deferred>, any)))),
              any, any),
         average_bytes, Changes::rounding));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
