// Operators that ONNX gained after the opset of saved files, composed from older ones.
#pragma once

#include <numbers>

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/bit_cast.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/cumulative.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

/// A loop that carries `Next(total, slice)` along the axis.
template <Var (*Next)(Var, Var)> Var accumulated(Var x, Attributes attributes, double first) {
  const Index axis = attributes.as<ops::Axis>().axis;
  const Var slices = transpose(at_least_single(x), concatenated(concatenated({axis}, iota(0, axis)),
                                                                iota(axis + 1, x.rank())));
  const Var start = expand(x.graph().scalar(slices.dtype(), first), slice(shape_of(slices), 0, 1));
  const Var totals = loop(reshape(extent_of(x, axis), IntSpan()), {start}, {slices},
                          [](Var i, Span<Var> total, Span<Var> all) -> Vec<Var> {
                            const Var next = Next(total[0], gather(all[0], i));
                            return {i.graph().scalar(DType::boolean, true), next, next};
                          })[1];
  Ints back = iota(1, x.rank());
  back.insert(axis, 0);
  // After no trips, a runtime may not know the extents of a slice.
  return cast(transpose(reshape(totals, shape_of(slices)), back), x.dtype());
}

inline Var multiplied(Var a, Var b) { return a * b; }

inline Var added_as_logarithms(Var a, Var b) {
  const Var gap = where(a == b, 0, abs(a - b));
  return max(a, b) + log1p(exp(-gap));
}

inline Names write_cumprod(const NodeExport& e) {
  return e.composed([](Span<Var> x, Attributes axis) -> Vec<Var> {
    const bool is_whole = is_integer(x[0].dtype());
    const Var factors = is_whole ? cast(x[0], DType::i64) : x[0];
    return {cast(accumulated<multiplied>(factors, axis, 1), x[0].dtype())};
  });
}

inline Names write_log_cumsum_exp(const NodeExport& e) {
  return e.composed([](Span<Var> x, Attributes axis) -> Vec<Var> {
    return {accumulated<added_as_logarithms>(x[0], axis, -std::numeric_limits<double>::infinity())};
  });
}

/// The fields of a floating-point type.
struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : width(8 * size_of(dtype)), fraction_bits(dtype == DType::f64   ? 52
                                                 : dtype == DType::f32 ? 23
                                                 : dtype == DType::f16 ? 10
                                                                       : 7) {}
  Index width;
  Index fraction_bits;
  Index leading_one = Index{1} << fraction_bits;
  Index top_exponent = (Index{1} << (width - 1 - fraction_bits)) - 1; ///< of infinity and NaN
  Index bias = top_exponent / 2;
};

inline Var two_to_the(Var exponent) { return pow(2.0, cast(exponent, DType::f64)); }

inline Var float_of_bits(Var given, DType to) {
  using Limits = std::numeric_limits<double>;
  const FloatFormat format(to);
  const Var bits = cast(given, DType::i64);
  const Var exponent = shift_right(bits, format.fraction_bits) & format.top_exponent;
  const Var fraction = bits & (format.leading_one - 1);
  const Var digits =
      cast(where(exponent == 0, fraction, fraction + format.leading_one), DType::f64);
  const Var finite = digits / format.leading_one * two_to_the(max(exponent, 1) - format.bias);
  const Var special =
      where(fraction == 0, full_like(finite, Limits::infinity()), Limits::quiet_NaN());
  const Var size = where(exponent == format.top_exponent, special, finite);
  const Var sign_bit = shift_right(bits, format.width - 1) & 1;
  return cast(size * cast(1 - sign_bit * 2, DType::f64), to);
}

/// Arithmetic cannot tell one NaN from another, so each becomes the usual quiet one.
inline Var bits_of_float(Var given, DType to) {
  const FloatFormat format(given.dtype());
  const Var x = cast(given, DType::f64);
  const Var is_special = is_nan(x) | is_inf(x);
  const Var size = where(is_special, 0, abs(x));
  // The logarithm may round either way, so it is rounded on purpose, and then corrected.
  const Var nearest = clip(round(log(size) * std::numbers::log2e), 1 - format.bias, format.bias);
  const Var power = max(nearest - cast(size < two_to_the(nearest), DType::f64), 1 - format.bias);
  const Var digits = cast(size / two_to_the(power) * format.leading_one, DType::i64);
  const Var finite = (cast(power, DType::i64) + (format.bias - 1)) * format.leading_one + digits;
  const Var special = cast(is_nan(x), DType::i64) * (format.leading_one / 2) +
                      format.top_exponent * format.leading_one;
  const Var is_below_zero = x < 0;
  const Var is_negative = is_below_zero | (1 / x < 0);
  const Var sign_bit = shift_left(cast(is_negative, DType::i64), format.width - 1);
  return cast(where(is_special, special, finite) | sign_bit, to);
}

inline Names write_bit_cast(const NodeExport& e) {
  return e.composed([](Span<Var> x, Attributes attributes) -> Vec<Var> {
    const DType to = attributes.as<ops::Cast>().to;
    return {is_floating(to) ? float_of_bits(x[0], to) : bits_of_float(x[0], to)};
  });
}

inline constexpr Export newer_exports[] = {
    {&ops::bit_cast, {}, 0, write_bit_cast},
    {&ops::cumprod, {}, 0, write_cumprod},
    {&ops::log_cumsum_exp, {}, 0, write_log_cumsum_exp},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
