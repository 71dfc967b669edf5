// Arithmetic, comparisons, casts and activations.
#pragma once

#include <tenon/io/onnx/import/four_bit.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/bit_cast.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

template <const Op& Definition> Results direct(Site& site) {
  Vec<Var> operands;
  for (Index i = 0; i < Definition.min_operands; ++i) operands.push_back(site.input(i));
  return site.graph.add(Definition, operands);
}

/// `part`, shaped so that its first axis meets `axis` of `whole` when the two are broadcast.
inline Var aligned_at(Var part, Var whole, Index axis) {
  if (part->size() == 1) return as_scalar(part);
  if (axis < 0 || axis + part.rank() > whole.rank())
    fail("the operands do not line up at axis ", axis, ": ", operands_text({whole, part}));
  return unsqueeze(part, iota(part.rank(), whole.rank() - axis));
}

/// Before opset 7, attributes say whether the second operand is broadcast, and from which axis.
inline Var second_operand(Site& site) {
  if (site.opset >= 7) return site.input(1);
  const Index axis = site.integer("axis", -1);
  if (!site.flag("broadcast") || axis == -1) return site.input(1);
  return aligned_at(site.input(1), site.input(0), axis);
}

inline constexpr std::string_view broadcast_attributes = "axis broadcast";

template <const Op& Definition> Results binary(Site& site) {
  return site.graph.add(Definition, {site.input(0), second_operand(site)});
}

template <const Op& Definition> Results swapped(Site& site) {
  return site.graph.add(Definition, {second_operand(site), site.input(0)});
}

inline Var chained(Site& site, const Op& op) {
  const auto operand = [&](Index i) { return op == ops::add ? site.wide_input(i) : site.input(i); };
  Var total = operand(0);
  for (Index i = 1; i < site.input_count(); ++i) total = site.graph.add(op, {total, operand(i)});
  return total;
}

/// Saturation and rounding modes concern only 8-bit floats.
inline Value cast_input(Site& site, DType to, bool has_four_bits) {
  site.ignore("saturate");
  site.ignore("round_mode");
  return has_four_bits ? cast_to_four_bits(site.input(), to) : cast(site.input(), to);
}

inline Results import_clip(Site& site) {
  const Var x = site.input();
  if (site.opset < 11) {
    const float highest = std::numeric_limits<float>::max();
    return clip(x, site.real("min", -highest), site.real("max", highest));
  }
  const auto bound = [&](Index i) { return as_scalar(site.input(i)); };
  // A minimum or a maximum would share the gradient at the bound, where a clip passes none.
  if (is_floating(x.dtype()) && site.has(1) != site.has(2))
    return site.has(1) ? clip(x, bound(1), infinity) : clip(x, -infinity, bound(2));
  if (site.has(1)) return site.has(2) ? clip(x, bound(1), bound(2)) : max(x, bound(1));
  return site.has(2) ? min(x, bound(2)) : x;
}

inline Results import_is_inf(Site& site) {
  const Var x = site.input();
  const bool negative = site.flag("detect_negative", true);
  const bool positive = site.flag("detect_positive", true);
  if (negative != positive) return x == (positive ? infinity : -infinity);
  return positive ? is_inf(x) : full_like(is_inf(x), false);
}

template <class Slope> Var leaky(Var x, Slope slope) {
  const Var is_positive = x > 0;
  return where(is_positive, x, x * slope);
}

inline Var thresholded(Var x, double threshold) { return where(x > threshold, x, 0); }
inline Var soft_sign(Var x) { return x / (abs(x) + 1); }
inline Var hard_sigmoid(Var x, double alpha, double beta) {
  return rounded_once(x, [&](Var real) { return clip(real * alpha + beta, 0, 1); });
}

/// `alpha * (exp(x / width) - 1)` below zero.
inline Var exponential_unit(Var x, double alpha, double width = 1) {
  return rounded_once(x, [&](Var real) {
    if (alpha == 1 && width == 1) return unit_elu(real);
    const Var exponent = scaled(where(real > 0, 0, real), 1 / width);
    const Var below = width > 0 ? unit_elu(exponent) : -unit_elu(-exponent) * exp(exponent);
    return where(real > 0, real, scaled(below, alpha));
  });
}

/// Before opset 7, a list of slopes has one for each channel.
inline Results import_prelu(Site& site) {
  const Var x = site.input();
  const Var slope = site.input(1);
  const bool is_by_channel = site.opset < 7 && slope.rank() == 1 && x.rank() > 1;
  return leaky(x, is_by_channel ? aligned_at(slope, x, 1) : slope);
}

inline Results import_selu(Site& site) {
  const double alpha = site.real("alpha", site.opset < 6 ? 1.6732F : 1.67326319F);
  const double gamma = site.real("gamma", site.opset < 6 ? 1.0507F : 1.05070102F);
  return site.narrowed(exponential_unit(site.wide_input(), alpha) * gamma);
}

inline Results import_shrink(Site& site) {
  const Var x = is_floating(site.input().dtype()) ? site.input() : cast(site.input(), DType::f64);
  const double bias = site.real("bias", 0);
  const double threshold = site.real("lambd", 0.5F);
  const Var above = where(x > threshold, x - bias, 0);
  return cast(where(x < -threshold, x + bias, above), site.input().dtype());
}

inline Var swish_of(Site& site, Var x) {
  const double alpha = site.real("alpha", 1);
  return alpha == 1 ? silu(x)
                    : rounded_once(x, [&](Var real) { return real * sigmoid(real * alpha); });
}

inline Var gelu_of(Site& site, Var x) {
  return site.choice("approximate", {"none", "tanh"}) == "none" ? gelu(x) : gelu_tanh(x);
}

template <Var (*Activate)(Site&, Var)> Results gated_unit(Site& site) {
  if (!may_equal(site.input(0).shape(), site.input(1).shape()))
    fail("the gate and the value differ in shape: ", operands_text({site.input(0), site.input(1)}));
  return site.narrowed(Activate(site, site.wide_input(0)) * site.wide_input(1));
}

inline constexpr Entry elementwise_entries[] = {
    {"Abs", 1, "", direct<ops::abs>},
    {"Acos", 7, "", direct<ops::acos>},
    {"Acosh", 9, "", direct<ops::acosh>},
    {"Add", 1, broadcast_attributes, binary<ops::add>},
    {"And", 1, broadcast_attributes, binary<ops::bit_and>},
    {"Asin", 7, "", direct<ops::asin>},
    {"Asinh", 9, "", direct<ops::asinh>},
    {"Atan", 7, "", direct<ops::atan>},
    {"Atanh", 9, "", direct<ops::atanh>},
    {"BitCast", 26, "to",
     [](Site& site) -> Results {
       if (site.value(0).has_four_bits || proto::has_four_bits(site.integer("to")))
         fail(ErrorKind::unsupported, "elements of 4 bits are not supported");
       return bit_cast(site.input(), proto::to_dtype(site.integer("to")));
     }},
    {"BitShift", 11, "direction",
     [](Site& site) -> Results {
       const bool is_left = site.attribute("direction", AttributeKind::s).s == "LEFT";
       site.choice("direction", {"LEFT", "RIGHT"});
       return is_left ? direct<ops::shift_left>(site) : direct<ops::shift_right>(site);
     }},
    {"BitwiseAnd", 18, "", direct<ops::bit_and>},
    {"BitwiseNot", 18, "", direct<ops::bit_not>},
    {"BitwiseOr", 18, "", direct<ops::bit_or>},
    {"BitwiseXor", 18, "", direct<ops::bit_xor>},
    {"Cast", 6, "round_mode saturate to",
     [](Site& site) -> Results {
       const Index to = site.integer("to");
       return cast_input(site, proto::to_dtype(to), proto::has_four_bits(to));
     }},
    {"CastLike", 15, "round_mode saturate",
     [](Site& site) -> Results {
       return cast_input(site, site.input(1).dtype(), site.value(1).has_four_bits);
     }},
    {"Ceil", 1, "", direct<ops::ceil>},
    {"Celu", 12, "alpha",
     [](Site& site) -> Results {
       const double alpha = site.real("alpha", 1);
       return exponential_unit(site.input(), alpha, alpha);
     }},
    {"Clip", 1, "max min", import_clip},
    {"Cos", 7, "", direct<ops::cos>},
    {"Cosh", 9, "", direct<ops::cosh>},
    {"Div", 1, broadcast_attributes, binary<ops::div>},
    {"Elu", 1, "alpha",
     [](Site& site) -> Results { return exponential_unit(site.input(), site.real("alpha", 1)); }},
    {"Equal", 1, broadcast_attributes, binary<ops::equal>},
    {"Erf", 9, "", direct<ops::erf>},
    {"Exp", 1, "", direct<ops::exp>},
    {"Expm1", 29, "", direct<ops::expm1>},
    {"Floor", 1, "", direct<ops::floor>},
    {"GeGLU", 29, "approximate", gated_unit<gelu_of>},
    {"Gelu", 20, "approximate", [](Site& site) -> Results { return gelu_of(site, site.input()); }},
    {"Greater", 1, broadcast_attributes, swapped<ops::less>},
    {"GreaterOrEqual", 12, "", swapped<ops::less_equal>},
    {"HardSigmoid", 1, "alpha beta",
     [](Site& site) -> Results {
       return hard_sigmoid(site.input(), site.real("alpha", 0.2F), site.real("beta", 0.5F));
     }},
    {"HardSwish", 14, "", direct<ops::hard_swish>},
    {"Identity", 1, "", [](Site& site) -> Results { return site.value(0); }},
    {"IsInf", 10, "detect_negative detect_positive", import_is_inf},
    {"IsNaN", 9, "", direct<ops::is_nan>},
    {"LeakyRelu", 1, "alpha",
     [](Site& site) -> Results {
       return site.narrowed(leaky(site.wide_input(), site.real("alpha", 0.01F)));
     }},
    {"Less", 1, broadcast_attributes, binary<ops::less>},
    {"LessOrEqual", 12, "", direct<ops::less_equal>},
    {"Log", 1, "", direct<ops::log>},
    {"Log1p", 29, "", direct<ops::log1p>},
    {"Max", 1, "", [](Site& site) -> Results { return chained(site, ops::max); }},
    {"Mean", 1, "",
     [](Site& site) -> Results {
       return site.narrowed(chained(site, ops::add) / site.input_count());
     }},
    {"Min", 1, "", [](Site& site) -> Results { return chained(site, ops::min); }},
    {"Mish", 18, "",
     [](Site& site) -> Results {
       return rounded_once(site.input(), [](Var x) { return x * tanh(softplus(x)); });
     }},
    {"Mod", 10, "fmod",
     [](Site& site) {
       return site.flag("fmod") ? direct<ops::fmod>(site) : direct<ops::mod>(site);
     }},
    {"Mul", 1, broadcast_attributes, binary<ops::mul>},
    {"Neg", 1, "", direct<ops::neg>},
    {"Not", 1, "", direct<ops::bit_not>},
    {"Or", 1, broadcast_attributes, binary<ops::bit_or>},
    {"PRelu", 1, "", import_prelu},
    {"Pow", 1, broadcast_attributes, binary<ops::pow>},
    {"Reciprocal", 1, "", [](Site& site) -> Results { return 1 / site.input(); }},
    {"Relu", 1, "", direct<ops::relu>},
    {"Round", 11, "", direct<ops::round>},
    {"Selu", 1, "alpha gamma", import_selu},
    {"Shrink", 9, "bias lambd", import_shrink},
    {"Sigmoid", 1, "", direct<ops::sigmoid>},
    {"Sign", 9, "", direct<ops::sign>},
    {"Sin", 7, "", direct<ops::sin>},
    {"Sinh", 9, "", direct<ops::sinh>},
    {"Softplus", 1, "", direct<ops::softplus>},
    {"Softsign", 1, "",
     [](Site& site) -> Results { return rounded_once(site.input(), soft_sign); }},
    {"Sqrt", 1, "", direct<ops::sqrt>},
    {"Sub", 1, broadcast_attributes, binary<ops::sub>},
    {"Sum", 1, "", [](Site& site) -> Results { return site.narrowed(chained(site, ops::add)); }},
    {"SwiGLU", 28, "alpha", gated_unit<swish_of>},
    {"Swish", 24, "alpha", [](Site& site) -> Results { return swish_of(site, site.input()); }},
    {"Tan", 7, "", direct<ops::tan>},
    {"Tanh", 1, "", direct<ops::tanh>},
    {"ThresholdedRelu", 10, "alpha",
     [](Site& site) -> Results { return thresholded(site.input(), site.real("alpha", 1)); }},
    {"Where", 9, "", direct<ops::where>},
    {"Xor", 1, broadcast_attributes, binary<ops::bit_xor>},
};

} // namespace tenon::inline TENON_ABI::detail::importer
