// ONNX's own operators on quantised tensors.
#pragma once

#include <algorithm>
#include <span>

#include <tenon/io/onnx/import/four_bit.hpp>
#include <tenon/io/onnx/import/ops/convolution.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/quantized.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Files write one number as a scalar or as a list of one.
inline Var scalar_if_single(Var parameter) {
  return parameter->size() == 1 ? as_scalar(parameter) : parameter;
}

inline bool is_all_zeros(const Array& integers) {
  const std::span bytes(static_cast<const char*>(integers.data()),
                        static_cast<std::size_t>(integers.bytes()));
  return integers.has_value() && std::ranges::all_of(bytes, [](char byte) { return byte == 0; });
}

/// Input `i`. One that is omitted, or that the file fixes at zero throughout, is the literal 0.
inline Var zero_point_input(Site& site, Index i, DType dtype) {
  if (!site.has(i)) return site.graph.scalar(dtype, 0);
  const Var given = site.input(i);
  const Array stored =
      given->is(ops::literal) ? literal_value(site.graph[given.id()]) : site.stored_value(given);
  if (!is_all_zeros(stored)) return scalar_if_single(given);
  if (!given->is(ops::literal))
    site.scope.importer.incidental_params.insert(site.scope.closure.source_of(given).id());
  return site.graph.scalar(given.dtype(), 0);
}

/// A `quantize` or a `dequantize` along the node's axis.
inline Var linear_quantization(Site& site, const Op& op, Var x, Var scale, Var zero_point) {
  const Index axis = site.integer("axis", 1);
  const Index block = site.integer("block_size", 0);
  scale = scalar_if_single(scale);
  if (scale.rank() == 0 && zero_point.rank() != 0) scale = expand(scale, shape_of(zero_point));
  if (scale.rank() != 0) checked_axis(axis, x.rank());
  return add_quantization(op, x, scale, zero_point, axis, block);
}

inline Results import_quantize_linear(Site& site) {
  site.ignore("saturate"); // It concerns only 8-bit floats.
  const DType scale_type = site.input(1).dtype();
  const DType precision =
      site.dtype("precision", is_floating(scale_type) ? scale_type : DType::f32);
  const DType to = site.dtype("output_dtype", site.has(2) ? site.input(2).dtype() : DType::u8);
  if (!is_integer(to)) fail("cannot quantise to ", name_of(to));
  const Var x = cast(site.input(), precision);
  const Var scale = cast(site.input(1), precision);
  const Var y =
      linear_quantization(site, ops::quantize, x, scale, cast(zero_point_input(site, 2, to), to));
  if (site.value(2).has_four_bits || proto::has_four_bits(site.integer("output_dtype", 0)))
    return saturate_to_four_bits(y);
  return y;
}

inline Results import_dequantize_linear(Site& site) {
  const Var x = site.input();
  const DType to = site.dtype("output_dtype", site.input(1).dtype());
  const Var scale = site.input(1).dtype() == to ? site.input(1) : widened(site.input(1));
  const Var zero_point = zero_point_input(site, 2, x.dtype());
  return cast(linear_quantization(site, ops::dequantize, x, scale, zero_point), to);
}

inline Var bytes_input(Site& site, Index i) {
  const Var x = with_rank(site.input(i), 1, max_rank, join("input ", i));
  if (!is_byte(x.dtype()))
    fail("input ", i, " is ", operands_text({x}), ", but must hold 8-bit integers");
  return x;
}

/// A tensor of bytes and its zero point.
struct Bytes {
  Var values;
  Var zero_point;
};

inline Bytes bytes_input(Site& site, Index i, Index zero_point) {
  const Var values = bytes_input(site, i);
  return {values, zero_point_input(site, zero_point, values.dtype())};
}

inline Var scale_input(Site& site, Index i) {
  return cast(scalar_if_single(site.input(i)), DType::f32);
}

/// A left operand's scale or zero point, if a vector, has one value for each row.
inline Var by_rows(Var parameter) {
  return parameter.rank() == 1 ? along(parameter, 0, 2) : parameter;
}

inline Var multiply_bytes(const Bytes& a, const Bytes& b) {
  return integer_matmul(a.values, b.values, by_rows(a.zero_point), b.zero_point);
}

inline Var convolve_bytes(Site& site, const Bytes& x, const Bytes& weight) {
  Geometry geometry = conv_geometry(site, weight.values);
  // Padding that only the run can size is made of zeros, which the XOR turns into the zero point.
  const Var marked = x.values ^ x.zero_point;
  const Var padded = geometry.apply_auto_pad(marked, 0);
  const Var image = padded.id() == marked.id() ? x.values : padded ^ x.zero_point;
  return site.graph.add(ops::integer_conv, {image, weight.values, x.zero_point, weight.zero_point},
                        ops::Conv{geometry.window(), site.positive("group", 1)});
}

inline Var bias_input(Site& site, Index i) { return site.input_or(i, DType::i32, 0); }

inline Results import_qlinear_conv(Site& site) {
  const Var sums = convolve_bytes(site, bytes_input(site, 0, 2), bytes_input(site, 3, 5));
  const Var factor = scale_input(site, 1) * scale_input(site, 4) / scale_input(site, 6);
  return requantize(sums, bias_input(site, 8), factor, zero_point_input(site, 7, DType::u8), 1);
}

inline Results import_qlinear_matmul(Site& site) {
  const Var sums = multiply_bytes(bytes_input(site, 0, 2), bytes_input(site, 3, 5));
  const Var both = by_rows(scale_input(site, 1)) * scale_input(site, 4);
  const Var factor = both / by_rows(scale_input(site, 6));
  const Var zero_point = by_rows(zero_point_input(site, 7, DType::u8));
  if (factor.rank() > 1 || zero_point.rank() > 0)
    return saturated(cast(sums, DType::f32) * factor, zero_point);
  return requantize(sums, site.graph.scalar(DType::i32, 0), factor, zero_point);
}

inline constexpr Entry quantization_entries[] = {
    {"ConvInteger", 10, conv_attributes,
     [](Site& site) -> Results {
       const Bytes x = bytes_input(site, 0, 2);
       return convolve_bytes(site, x, bytes_input(site, 1, 3));
     }},
    {"DequantizeLinear", 10, "axis block_size output_dtype", import_dequantize_linear},
    {"DynamicQuantizeLinear", 11, "",
     [](Site& site) -> Results { return results_of(dynamic_quantize(site.input()).values); }},
    {"MatMulInteger", 10, "",
     [](Site& site) -> Results {
       const Bytes a = bytes_input(site, 0, 2);
       return multiply_bytes(a, bytes_input(site, 1, 3));
     }},
    {"QLinearConv", 10, conv_attributes, import_qlinear_conv},
    {"QLinearMatMul", 10, "", import_qlinear_matmul},
    {"QuantizeLinear", 10, "axis block_size output_dtype precision saturate",
     import_quantize_linear},
};

} // namespace tenon::inline TENON_ABI::detail::importer
