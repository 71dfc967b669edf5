// Quantised tensors, and products of them.
#pragma once

#include <tenon/io/onnx/import/ops/convolution.hpp>
#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Shapes a scale or a zero point to broadcast with x: it is one number, one for each position on
/// `axis`, or one for each block of positions there.
inline Var spread_over(Var parameter, Var x, Index axis, Index block = 0) {
  if (block > 0) {
    const Var blocks = range(extent_of(x, checked_axis(axis, x.rank()))) / block;
    return gather(with_rank(parameter, x.rank(), "a blocked scale or zero point"), blocks, axis);
  }
  if (parameter->size() == 1) return as_scalar(parameter);
  axis = checked_axis(axis, x.rank());
  if (parameter.rank() != 1 || !may_equal(parameter.extent(0), x.extent(axis)))
    fail("a scale or zero point does not fit axis ", axis, ": ", operands_text({parameter, x}));
  return along(parameter, axis, x.rank());
}

/// Rounds, shifts and saturates.
inline Var quantized(Var real, Var zero_point, DType to) {
  if (!is_integer(to)) fail("cannot quantise to ", name_of(to));
  Var whole = round(widened(real));
  if (zero_point.has_value()) whole = whole + cast(zero_point, whole.dtype());
  return cast(clip(whole, reduction_identity<double>(Reduction::max, to),
                   reduction_identity<double>(Reduction::min, to)),
              to);
}

/// Exact for integers of up to 24 bits.
inline Var centred(Var x, Var zero_point) {
  const Var real = cast(x, DType::f32);
  return zero_point.has_value() ? real - cast(zero_point, DType::f32) : real;
}

inline Var linear_parameter(Site& site, Index i) {
  const Index axis = site.integer("axis", 1);
  const Index block = site.integer("block_size", 0);
  return site.has(i) ? spread_over(site.input(i), site.input(), axis, block) : Var();
}

inline Results import_quantize_linear(Site& site) {
  site.ignore("saturate"); // It concerns only 8-bit floats.
  const DType scale_type = site.input(1).dtype();
  const Var scale = linear_parameter(site, 1);
  const Var zero_point = linear_parameter(site, 2);
  const DType precision =
      site.dtype("precision", is_floating(scale_type) ? scale_type : DType::f32);
  const DType to = site.dtype("output_dtype", site.has(2) ? zero_point.dtype() : DType::u8);
  const Var x = cast(site.input(), precision);
  return quantized(x / cast(scale, precision), zero_point, to);
}

inline Results import_dequantize_linear(Site& site) {
  const DType to = site.dtype("output_dtype", site.input(1).dtype());
  const Var whole = centred(site.input(), linear_parameter(site, 2));
  return cast(whole * cast(linear_parameter(site, 1), DType::f32), to);
}

inline Results import_dynamic_quantize_linear(Site& site) {
  const Var x = site.input();
  const Var low = min(amin(x), 0);
  const Var width = max(amax(x), 0) - low;
  const Var scale = where(width == 0, 1, width / 255);
  const Var zero_point = quantized(-low / scale, {}, DType::u8);
  return {quantized(x / scale, zero_point, DType::u8), scale, zero_point};
}

/// The int32 product of floats that hold differences of 8-bit integers. A float sums 256 such
/// products exactly, so that many at a time go through the floating-point kernels.
inline Var exact_product(Var a, Var b) {
  constexpr Index piece = 256;
  const Index depth = a.extent(-1);
  const Index b_axis = b.rank() == 1 ? 0 : -2;
  if (depth <= 0 || depth > 256 * piece || b.extent(b_axis) != depth)
    return matmul(cast(a, DType::i32), cast(b, DType::i32));
  if (depth <= piece) return cast(matmul(a, b), DType::i32);
  Var total;
  for (Index start = 0; start < depth; start += piece) {
    const Var left = slice(a, -1, start, start + piece);
    const Var part = cast(matmul(left, slice(b, b_axis, start, start + piece)), DType::i32);
    total = start == 0 ? part : total + part;
  }
  return total;
}

inline Var bytes_input(Site& site, Index i) {
  const Var x = with_rank(site.input(i), 1, max_rank, join("input ", i));
  if (x.dtype() != DType::i8 && x.dtype() != DType::u8)
    fail("input ", i, " is ", operands_text({x}), ", but must hold 8-bit integers");
  return x;
}

/// A left operand's scale or zero point, if a vector, has one value for each row.
inline Var by_rows(Var parameter) {
  if (!parameter.has_value() || parameter.rank() != 1) return parameter;
  return parameter->size() == 1 ? as_scalar(parameter) : along(parameter, 0, 2);
}

inline Var integer_matmul(Var a, Var a_zero, Var b, Var b_zero) {
  const Var left = centred(a, by_rows(a_zero));
  return exact_product(left, centred(b, b_zero));
}

inline Var integer_conv(Site& site, Var x, Var x_zero, Var weight, Var weight_zero) {
  Geometry geometry = conv_geometry(site, weight);
  if (x_zero.has_value()) x_zero = as_scalar(x_zero);
  if (weight_zero.has_value()) weight_zero = spread_over(weight_zero, weight, 0);
  const Var image = geometry.apply_auto_pad(centred(x, x_zero), 0);
  // A convolution kernel may round along the way, where a matrix product does not.
  const Var counts = window_counts(geometry, space_of(image));
  const Var columns =
      unfolded(image, flatten_positions(geometry.tap_coordinates(counts), space_of(image)), 0);
  return convolve_columns(site, columns, centred(weight, weight_zero), counts, exact_product);
}

/// Inputs 1 and 6 are the scales of the first operand and the result, and 7 its zero point.
inline Var requantized(Site& site, Var total, Var second_scale) {
  const Var both = widened(by_rows(site.input(1))) * widened(second_scale);
  const Var factor = both / widened(by_rows(site.input(6)));
  return quantized(cast(total, factor.dtype()) * factor, by_rows(site.input(7)),
                   site.input(7).dtype());
}

inline Results import_qlinear_conv(Site& site) {
  const Var total =
      integer_conv(site, bytes_input(site, 0), site.input(2), bytes_input(site, 3), site.input(5));
  return requantized(site, with_bias(site, total, 8), spread_over(site.input(4), total, 1));
}

inline Results import_qlinear_matmul(Site& site) {
  const Var total =
      integer_matmul(bytes_input(site, 0), site.input(2), bytes_input(site, 3), site.input(5));
  return requantized(site, total, site.input(4));
}

inline constexpr Entry quantization_entries[] = {
    {"ConvInteger", 10, conv_attributes,
     [](Site& site) -> Results {
       return integer_conv(site, bytes_input(site, 0), site.optional_input(2), bytes_input(site, 1),
                           site.optional_input(3));
     }},
    {"DequantizeLinear", 10, "axis block_size output_dtype", import_dequantize_linear},
    {"DynamicQuantizeLinear", 11, "", import_dynamic_quantize_linear},
    {"MatMulInteger", 10, "",
     [](Site& site) -> Results {
       return integer_matmul(bytes_input(site, 0), site.optional_input(2), bytes_input(site, 1),
                             site.optional_input(3));
     }},
    {"QLinearConv", 10, conv_attributes, import_qlinear_conv},
    {"QLinearMatMul", 10, "", import_qlinear_matmul},
    {"QuantizeLinear", 10, "axis block_size output_dtype precision saturate",
     import_quantize_linear},
};

} // namespace tenon::inline TENON_ABI::detail::importer
