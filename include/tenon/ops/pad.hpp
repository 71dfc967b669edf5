// Padding, and with negative amounts, cropping.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

/// Two elements before [1, 2, 3] are [0, 0] if `constant` with the value 0, [1, 1] if `edge`, [3,
/// 2] if `reflect`, and [2, 3] if `wrap`.
enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };

namespace ops {
struct Pad {
  PadMode mode = {};
  TENON_ATTRIBUTES(mode)
};
} // namespace ops

namespace detail {

constexpr void infer_pad(Inference& in) {
  Ints pads;
  Ints shape = in[0].shape;
  const Index rank = shape.size();
  if (!require_list(in, 1, pads) ||
      !in.require(pads.size() == 2 * rank, "needs two amounts for each axis") ||
      !in.require(in[2].dtype == in[0].dtype, "element types differ") ||
      !in.require(in[2].rank() == 0, "fill value must be a scalar"))
    return;
  for (Index axis = 0; axis < rank; ++axis) {
    const Index before = pads[axis];
    const Index after = pads[rank + axis];
    const bool is_known = is_static({shape[axis], before, after});
    const Index kept = add_dimensions(add_dimensions(shape[axis], lesser<Index>(before, 0)),
                                      lesser<Index>(after, 0));
    shape[axis] = add_dimensions(add_dimensions(shape[axis], before), after);
    if (!is_known) continue;
    const bool has_source =
        in.attributes.as<ops::Pad>().mode == PadMode::constant || kept > 0 || shape[axis] == 0;
    if (!in.require(shape[axis] >= 0, "result is negative or too large") ||
        !in.require(has_source, "nothing is left to repeat"))
      return;
  }
  in.result(in[0].dtype, shape);
}

/// Which element of an axis lands at `at`; -1 for the fill value. Cropping comes first.
constexpr Index padded_source(PadMode mode, Index at, Index extent, Index before, Index after) {
  const Index first = greater_of<Index>(-before, 0);
  const Index count = extent - first - greater_of<Index>(-after, 0);
  const Index offset = at - before - first;
  if (offset >= 0 && offset < count) return first + offset;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::edge || count == 1) return first + clamped<Index>(offset, 0, count - 1);
  const Index period = mode == PadMode::wrap ? count : 2 * count - 2;
  const Index phase = (offset % period + period) % period;
  return first + (phase < count ? phase : period - phase);
}

inline void reference_pad(const Call& call) {
  const ArrayView x = call.operands[0];
  const IntSpan pads = index_list(call.operands[1]);
  for (Position at(call.results[0].shape); at; ++at) {
    bool is_inside = true;
    const Index from = flatten_position(x.shape, [&](Index axis) {
      const Index source = padded_source(call.attributes.as<ops::Pad>().mode, at[axis],
                                         x.shape[axis], pads[axis], pads[x.rank() + axis]);
      is_inside = is_inside && source >= 0;
      return source;
    });
    copy_elements(call.results[0], at.flat(), is_inside ? x : call.operands[2],
                  is_inside ? from : 0);
  }
}

/// The typed `pad` takes one axis, and a fill value that a double holds. Any other fill value is an
/// operand of `pad_with`.
constexpr bool spell_pad(Spelling& out) {
  constexpr std::string_view modes[] = {"constant", "edge", "reflect", "wrap"};
  const IntSpan pads = out[1].traced;
  const Index rank = out.node.rank();
  const PadMode mode = out.node.attributes.as<ops::Pad>().mode;
  const bool is_known = out[2].is(ops::literal);
  const double value = is_known ? out[2].element<double>(0) : 0;
  constexpr double largest_exact = 0x1p53;
  const bool is_exact =
      is_floating(out.node.dtype) || (value > -largest_exact && value < largest_exact);
  if (mode == PadMode::constant && !(is_known && is_exact))
    return out.call("pad_with", comma_separated(pads));
  out.operands = 1;
  for (Index axis = 0; axis < rank; ++axis)
    if (pads[axis] != 0 || pads[rank + axis] != 0)
      out.call("pad", Text("{.axis = ", axis, ", .before = ", pads[axis], ", .after = ",
                           pads[rank + axis], ", .mode = PadMode::", modes[static_cast<int>(mode)],
                           ", .value = ", out.real(value, DType::f64), '}'));
  return true;
}

} // namespace detail

namespace ops {
/// (x, pads, fill value). `pads` lists the amount before each axis, then the amount after each.
inline constexpr Op pad = detail::built_in({.name = "pad",
                                            .min_operands = 3,
                                            .attributes = fields_of<Pad>,
                                            .shape_operands = 0b10,
                                            .infer = detail::infer_pad,
                                            .reference = detail::reference_pad,
                                            .padding = detail::needs_static_amounts,
                                            .spell = detail::spell_pad});
} // namespace ops

/// `pads` lists the amount before each axis, then the amount after each. A negative one crops.
constexpr Var pad(Var x, IntSpan pads, PadMode mode = PadMode::constant, double value = 0) {
  return x.graph().add(ops::pad, {x, x.graph().integers(pads), x.graph().scalar(x.dtype(), value)},
                       ops::Pad{mode});
}

/// The amounts before and after one axis: `{.axis = 0, .after = 2}` adds two rows at the end.
struct PadOptions {
  int axis = -1;
  int before = 0;
  int after = 0;
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// Pads one axis: `pad<{.before = 2}>(x)` of [1, 2] is [0, 0, 1, 2]. This is a template only so
/// that a list of numbers in braces means the amounts for every axis.
template <class = void> constexpr Var pad(Var x, const PadOptions& options) {
  Ints axis{options.axis};
  if (!detail::check_axes("pad", x, axis, x.rank())) return x;
  Ints pads = Ints::filled(2 * x.rank(), 0);
  pads[axis[0]] = options.before;
  pads[x.rank() + axis[0]] = options.after;
  return pad(x, pads, options.mode, options.value);
}

TENON_TYPED(pad, (PadOptions Options), Options)

/// Pads with a scalar that is an operand. The amounts are those before each axis, then those after
/// each: `pad_with<1, 0>(x, amin(x))` of [5, 2] is [2, 5, 2].
constexpr Var pad_with(Var x, Var value, IntSpan pads) {
  return x.graph().add(ops::pad, {x, x.graph().integers(pads), value}, ops::Pad{PadMode::constant});
}
TENON_TYPED_LIST(pad_with, ComputingBuild)

} // namespace tenon::inline TENON_ABI
