// Quantising with a scale and a zero point that are chosen from the data.
#pragma once

#include <tenon/ops/quantize.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_dynamic_quantize(Inference& in) {
  if (!in.require(in[0].dtype == DType::f32, "needs float32")) return;
  in.result(DType::u8, in[0].shape);
  in.result(DType::f32, {});
  in.result(DType::u8, {});
}

constexpr Vec<Var> expand_dynamic_quantize(Span<Var> operands, Attributes /*attributes*/) {
  constexpr int steps = 255;
  const Var x = operands[0];
  const Var low = min(amin(x), 0);
  const Var width = max(amax(x), 0) - low;
  const Var is_flat = width == 0;
  const Var scale = where(is_flat, 1, width / steps);
  const Var steps_below_zero = -low / scale;
  const Var zero_point = saturated(steps_below_zero, x.graph().scalar(DType::u8, 0));
  return {quantize(x, scale, zero_point), scale, zero_point};
}

} // namespace detail

namespace ops {
/// (x), with the results (integers, scale, zero point).
inline constexpr Op dynamic_quantize = detail::built_in({.name = "dynamic_quantize",
                                                         .kind = Op::Kind::composite,
                                                         .infer = detail::infer_dynamic_quantize,
                                                         .expand = detail::expand_dynamic_quantize,
                                                         .spell = detail::spell_as_defined});
} // namespace ops

template <class Values, class Scale = Values, class ZeroPoint = Values> struct Quantized {
  Values values;
  Scale scale;
  ZeroPoint zero_point;
};

/// x as uint8, with the scale and the zero point that make 0 to 255 span its elements and zero.
///
///     const auto [q, scale, zero_point] = dynamic_quantize(x);
constexpr Quantized<Var> dynamic_quantize(Var x) {
  const Var values = x.graph().add(ops::dynamic_quantize, {x});
  if (!values->is(ops::dynamic_quantize)) return {values, values, values}; // It was refused.
  return {values, values.result(1), values.result(2)};
}

namespace detail {
template <Var Quantized<Var>::* Part> struct QuantizedPart {
  static constexpr Var build(Var x) { return tenon::dynamic_quantize(x).*Part; }
};
} // namespace detail

template <detail::Typed X> constexpr auto dynamic_quantize(const X& x) {
  using Parts = Quantized<Var>;
  auto values = detail::apply_to<detail::QuantizedPart<&Parts::values>>(x);
  if constexpr (detail::is_invalid<decltype(values)>) {
    return Quantized<decltype(values)>{};
  } else {
    auto scale = detail::apply_to<detail::QuantizedPart<&Parts::scale>>(x);
    auto zero = detail::apply_to<detail::QuantizedPart<&Parts::zero_point>>(x);
    return Quantized<decltype(values), decltype(scale), decltype(zero)>{values, scale, zero};
  }
}

} // namespace tenon::inline TENON_ABI
