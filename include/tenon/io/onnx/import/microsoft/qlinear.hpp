// What ONNX Runtime's quantiser writes, in the domain com.microsoft, for 8-bit activations.
#pragma once

#include <tenon/io/onnx/import/ops/elementwise.hpp>
#include <tenon/io/onnx/import/ops/pooling.hpp>
#include <tenon/io/onnx/import/ops/quantization.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The real values of `bytes`, whose scale and zero point are the two inputs after `i`.
inline Var real_values(Site& site, Var bytes, Index i) {
  const Var scale = as_scalar(scale_input(site, i + 1));
  return dequantize(bytes, scale, zero_point_input(site, i + 2, bytes.dtype()));
}

inline Var dequantized_input(Site& site, Index i) { return real_values(site, site.input(i), i); }

/// The scale and the zero point of a result: input `i` and the next.
struct ResultScale {
  ResultScale(Site& site, Index i, DType dtype)
      : scale(as_scalar(scale_input(site, i))), zero_point(zero_point_input(site, i + 1, dtype)) {}

  Var scale;
  Var zero_point;

  Var operator()(Var real) const { return quantize(real, scale, zero_point); }
};

/// An operator on (x, its scale, its zero point, the result's scale and zero point).
template <Var (*Function)(Site&, Var)> Results import_qlinear_unary(Site& site) {
  const Var y = Function(site, dequantized_input(site, 0));
  return ResultScale(site, 3, site.input().dtype())(y);
}

inline Var sigmoid_of(Site& /*site*/, Var x) { return sigmoid(x); }
inline Var leaky_of(Site& site, Var x) { return leaky(x, site.real("alpha", 0.01F)); }

/// Before opset 13, a softmax ran over its axis and all later ones together.
inline Var softmax_of(Site& site, Var x) {
  const Index axis = site.axis(-1, x.rank());
  if (site.integer("opset") >= 13) return softmax(x, axis);
  return reshape(softmax(flatten(x, axis), 1), shape_of(x));
}

inline Results import_qlinear_add(Site& site) {
  Vec<Var> operands = operands_of(dequantized_input(site, 0));
  operands.append(operands_of(dequantized_input(site, 3)));
  const ResultScale result(site, 6, site.input().dtype());
  operands.append({result.scale, result.zero_point});
  return site.graph.add(ops::quantized_add, operands);
}

inline Results import_qlinear_mul(Site& site) {
  const Var a = dequantized_input(site, 0);
  const Var y = a * dequantized_input(site, 3);
  return ResultScale(site, 6, site.input().dtype())(y);
}

inline Results import_qlinear_where(Site& site) {
  const ResultScale result(site, 7, site.input(1).dtype());
  const Var chosen = result(dequantized_input(site, 1));
  return where(site.input(0), chosen, result(dequantized_input(site, 4)));
}

inline Results import_qlinear_concat(Site& site) {
  const ResultScale result(site, 0, site.input(2).dtype());
  Vec<Var> parts;
  for (Index i = 2; i < site.input_count(); i += 3)
    parts.push_back(result(dequantized_input(site, i)));
  return concat(parts, checked_axis(site.integer("axis"), parts[0].rank()));
}

inline Var averaged_globally(Site& /*site*/, Var x) { return pooled_globally(ops::reduce_mean, x); }
inline Var averaged_in_windows(Site& site, Var x) {
  return pooled_mean(site, x, site.flag("count_include_pad"));
}

template <Var (*Average)(Site&, Var)> Results import_qlinear_pool(Site& site) {
  const bool is_channels_last = site.flag("channels_last");
  const Var bytes = with_rank(bytes_input(site, 0), 3, max_rank, "the input");
  const Var real = real_values(site, is_channels_last ? move_axis(bytes, -1, 1) : bytes, 0);
  const Var average = Average(site, real);
  const ResultScale result(site, 3, bytes.dtype());
  Var y;
  if (average.operand(0).id() == real.id())
    y = quantized_average(average, result.scale, result.zero_point);
  if (!y.has_value()) y = result(average);
  return is_channels_last ? move_axis(y, 1, -1) : y;
}

/// `sums` times a scale that is one number, or one for each column.
inline Var scaled_sums(Var sums, Var scale) {
  if (scale.rank() > 1) return cast(sums, DType::f32) * scale;
  return dequantize(sums, scale, sums.graph().scalar(DType::i32, 0), {.axis = -1});
}

inline Results import_qgemm(Site& site) {
  const auto matrix = [&](Index i, std::string_view transposes) {
    Bytes operand = bytes_input(site, i, i + 2);
    with_rank(operand.values, 2, join("input ", i));
    if (site.flag(transposes)) operand.values = transpose(operand.values);
    return operand;
  };
  const Bytes a = matrix(0, "transA");
  Var sums = multiply_bytes(a, matrix(3, "transB"));
  const Var scale = scaled(as_scalar(scale_input(site, 1)), site.real("alpha", 1));
  const Var factor = scale * scale_input(site, 4);
  Var bias = scalar_if_single(bias_input(site, 6));
  if (!site.has(7)) return scaled_sums(site.has(6) ? sums + bias : sums, factor);
  if (bias.rank() > 1) sums = sums + std::exchange(bias, site.graph.scalar(DType::i32, 0));
  const ResultScale result(site, 7, a.values.dtype());
  return requantize(sums, bias, factor / result.scale, result.zero_point);
}

inline Var plus_optional(Site& site, Var y, Index bias) {
  return site.has(bias) ? y + site.input(bias) : y;
}

inline Results import_matmul_integer_to_float(Site& site) {
  const Bytes a = bytes_input(site, 0, 4);
  const Var sums = multiply_bytes(a, bytes_input(site, 1, 5));
  const Var a_scale = scale_input(site, 2);
  const Var y = scaled_sums(sums, a_scale * scale_input(site, 3));
  return plus_optional(site, cast(y, site.input(2).dtype()), 6);
}

inline Results import_dynamic_quantize_matmul(Site& site) {
  const Quantized<Var> a = dynamic_quantize(site.input());
  const Var sums = multiply_bytes({a.values, a.zero_point}, bytes_input(site, 1, 3));
  return plus_optional(site, scaled_sums(sums, a.scale * scale_input(site, 2)), 4);
}

inline constexpr Entry qlinear_entries[] = {
    {"com.microsoft.DequantizeLinear", 1, "axis", import_dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", 1, "", import_dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, "", import_matmul_integer_to_float},
    {"com.microsoft.QGemm", 1, "alpha transA transB", import_qgemm},
    {"com.microsoft.QLinearAdd", 1, "", import_qlinear_add},
    {"com.microsoft.QLinearAveragePool", 1,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     import_qlinear_pool<averaged_in_windows>},
    {"com.microsoft.QLinearConcat", 1, "axis", import_qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, "channels_last",
     import_qlinear_pool<averaged_globally>},
    {"com.microsoft.QLinearLeakyRelu", 1, "alpha", import_qlinear_unary<leaky_of>},
    {"com.microsoft.QLinearMul", 1, "", import_qlinear_mul},
    {"com.microsoft.QLinearSigmoid", 1, "", import_qlinear_unary<sigmoid_of>},
    {"com.microsoft.QLinearSoftmax", 1, "axis opset", import_qlinear_unary<softmax_of>},
    {"com.microsoft.QLinearWhere", 1, "", import_qlinear_where},
    {"com.microsoft.QuantizeLinear", 1, "axis", import_quantize_linear},
};

} // namespace tenon::inline TENON_ABI::detail::importer
