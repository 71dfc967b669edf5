// Reductions. The operators keep each reduced axis with extent 1; dropping it is a reshape.
#pragma once

#include <limits>

#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct ArgReduce : Axis {
  bool prefers_last = false; ///< of equal elements
  TENON_ATTRIBUTES(axis, prefers_last)
};
} // namespace ops

namespace detail {

constexpr void infer_reduce(Inference& in, Reduction reduction) {
  Ints axes;
  if (!require_list(in, 1, axes) ||
      !in.require(in[0].dtype != DType::boolean || reduction >= Reduction::min,
                  "needs numbers, not bool"))
    return;
  Ints shape = in[0].shape;
  if (!is_static(axes)) {
    for (Index& extent : shape) extent = extent == 1 ? 1 : unknown;
  } else {
    if (!require_axes(in, axes, shape.size())) return;
    for (const Index axis : axes) shape[axis] = 1;
  }
  in.result(in[0].dtype, shape);
}

/// What a reduction of no elements of that type starts from.
template <class Wide> constexpr Wide reduction_identity(Reduction reduction, DType dtype) {
  if (reduction < Reduction::min) return reduction == Reduction::prod ? 1 : 0;
  const double bound = std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return reduction == Reduction::min ? 1 : 0;
  return visit_dtype(dtype, [&]<class T>(T) {
    return convert<Wide>(convert<T>(reduction == Reduction::min ? bound : -bound));
  });
}

template <class Wide> constexpr Wide accumulate(Reduction reduction, Wide total, Wide element) {
  switch (reduction) {
  case Reduction::prod: return wrapping_multiply(total, element);
  case Reduction::min: return min_keeping_nan(total, element);
  case Reduction::max: return max_keeping_nan(total, element);
  default: return wrapping_add(total, element);
  }
}

TENON_DECL void reference_reduce(Reduction reduction, const Call& call);

constexpr bool pad_reduce(Padding& in, Reduction reduction) {
  for (const Index axis : in[1].traced)
    in.fill(0, absolute_axis(axis, in[0].rank()),
            reduction_identity<double>(reduction, in[0].dtype));
  if (reduction == Reduction::mean) in.treatment = Padding::Treatment::mean;
  return true;
}

constexpr bool spell_reduce(Spelling& out, Reduction reduction) {
  constexpr std::string_view names[] = {"sum", "mean", "prod", "amin", "amax"};
  if (out[1].traced.empty()) return true;
  out.trailing = "keep_axes";
  return out.call(names[static_cast<int>(reduction)], comma_separated(out[1].traced));
}

template <Reduction R> constexpr Op reduce_op(std::string_view name) {
  return built_in({.name = name,
                   .min_operands = 2,
                   .shape_operands = 0b10,
                   .infer = [](Inference& in) { infer_reduce(in, R); },
                   .reference = [](const Call& call) { reference_reduce(R, call); },
                   .padding = [](Padding& in) { return pad_reduce(in, R); },
                   .spell = [](Spelling& out) { return spell_reduce(out, R); }});
}

constexpr void infer_arg_reduce(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  Ints shape = in[0].shape;
  if (!require_axis(in, axis, shape.size()) || !in.require(shape[axis] != 0, "axis is empty"))
    return;
  shape[axis] = 1;
  in.result(DType::i64, shape);
}

/// NaN beats every number, as in NumPy.
TENON_DECL void reference_arg_reduce(bool seeks_largest, const Call& call);

/// Padding comes last, so it loses a tie only if the first is preferred.
template <bool Largest> constexpr bool pad_arg_reduce(Padding& in) {
  const auto attributes = in.node.attributes.as<ops::ArgReduce>();
  in.fill(0, attributes.axis,
          reduction_identity<double>(Largest ? Reduction::max : Reduction::min, in[0].dtype));
  return !attributes.prefers_last;
}

constexpr bool spell_arg_reduce(Spelling& out) {
  const auto attributes = out.node.attributes.as<ops::ArgReduce>();
  out.trailing = "keep_axes";
  return !attributes.prefers_last && out.call(out.node.op->name, Text(attributes.axis));
}

} // namespace detail

namespace ops {

// (x, axes). An empty list reduces nothing.
inline constexpr Op reduce_sum = detail::reduce_op<detail::Reduction::sum>("reduce_sum");
inline constexpr Op reduce_mean = detail::reduce_op<detail::Reduction::mean>("reduce_mean");
inline constexpr Op reduce_prod = detail::reduce_op<detail::Reduction::prod>("reduce_prod");
inline constexpr Op reduce_min = detail::reduce_op<detail::Reduction::min>("reduce_min");
inline constexpr Op reduce_max = detail::reduce_op<detail::Reduction::max>("reduce_max");

inline constexpr Op argmax = detail::built_in(
    {.name = "argmax",
     .attributes = fields_of<ArgReduce>,
     .infer = detail::infer_arg_reduce,
     .reference = [](const Call& call) { detail::reference_arg_reduce(true, call); },
     .padding = detail::pad_arg_reduce<true>,
     .spell = detail::spell_arg_reduce});
inline constexpr Op argmin = detail::built_in(
    {.name = "argmin",
     .attributes = fields_of<ArgReduce>,
     .infer = detail::infer_arg_reduce,
     .reference = [](const Call& call) { detail::reference_arg_reduce(false, call); },
     .padding = detail::pad_arg_reduce<false>,
     .spell = detail::spell_arg_reduce});

} // namespace ops

/// Whether reduced axes stay, with extent 1.
enum class Reduced : bool { drop, keep };

namespace detail {

/// Whether `op` is a reduction, and if so which.
constexpr bool is_reduction(const Op& op, Reduction& which) {
  const Op* const in_order[] = {&ops::reduce_sum, &ops::reduce_mean, &ops::reduce_prod,
                                &ops::reduce_min, &ops::reduce_max};
  for (int i = 0; i < 5; ++i) {
    if (op != *in_order[i]) continue;
    which = static_cast<Reduction>(i);
    return true;
  }
  return false;
}

constexpr Var reduce(const Op& op, Var x, Ints axes, Reduced reduced) {
  if (axes.empty() || !check_axes(op.name, x, axes, x.rank())) return x;
  Ints ascending;
  for (Index axis = 0; axis < x.rank(); ++axis)
    if (axes.contains(axis)) ascending.push_back(axis);
  const Var kept = x.graph().add(op, {x, x.graph().integers(ascending)});
  return reduced == Reduced::keep ? kept : squeeze(kept, ascending);
}

constexpr Var arg_reduce(const Op& op, Var x, Index axis, Reduced reduced) {
  const Var kept = x.graph().add(op, {x}, ops::ArgReduce{{absolute_axis(axis, x.rank())}});
  return reduced == Reduced::keep ? kept : squeeze(kept, {axis});
}

template <const Op& Definition, Reduced How, Index Axis> struct ArgReduce {
  static constexpr Var build(Var x) { return arg_reduce(Definition, x, Axis, How); }
};

/// A type, so that typed operators know it during compilation.
template <Reduced How> struct ReducedTag {
  constexpr operator Reduced() const { return How; }
};

} // namespace detail

/// Leaves the reduced axes with extent 1, so that the result broadcasts:
/// `x / sum<1>(x, keep_axes)`.
inline constexpr detail::ReducedTag<Reduced::keep> keep_axes;

/// After `NAME(Var, IntSpan axes, Reduced)`, defines the other forms of a reduction.
#define TENON_REDUCTION_FORMS(NAME)                                                                \
  constexpr Var NAME(Var x) { return NAME(x, detail::iota(0, x.rank())); }                         \
  constexpr Var NAME(Var x, detail::ReducedTag<Reduced::keep> keep) {                              \
    return NAME(x, detail::iota(0, x.rank()), keep);                                               \
  }                                                                                                \
  namespace detail::typed_forms {                                                                  \
  template <Reduced How, Index... Axes> struct NAME {                                              \
    static constexpr Var build(Var x) {                                                            \
      if constexpr (sizeof...(Axes) == 0) return tenon::NAME(x, iota(0, x.rank()), How);           \
      else return tenon::NAME(x, span_of<Axes...>, How);                                           \
    }                                                                                              \
  };                                                                                               \
  }                                                                                                \
  template <Index... Axes, detail::Typed X, Reduced How = Reduced::drop>                           \
  TENON_INLINE constexpr detail::Applied<detail::typed_forms::NAME<How, Axes...>, X> NAME(         \
      X&& x, detail::ReducedTag<How> = {}) {                                                       \
    return detail::apply_to<detail::typed_forms::NAME<How, Axes...>>(static_cast<X&&>(x));         \
  }                                                                                                \
  TENON_FORM(NAME, (Index... Axes, TENON_TYPE_EXPRESSION(1), Reduced How = Reduced::drop),         \
             (TENON_TAKE_EXPRESSION(1), detail::ReducedTag<How> tag = {}),                         \
             tenon::NAME<Axes...>(TENON_PASS_EXPRESSION(1), tag))

// `sum(x)` reduces every axis, `sum<0, 2>(x)` those listed, and `sum<1>(x, keep_axes)` leaves them
// with extent 1. The others do likewise. NaN propagates.
#define TENON_REDUCTION(NAME, OP)                                                                  \
  constexpr Var NAME(Var x, IntSpan axes, Reduced reduced = Reduced::drop) {                       \
    return detail::reduce(ops::OP, x, axes, reduced);                                              \
  }                                                                                                \
  TENON_REDUCTION_FORMS(NAME)

TENON_REDUCTION(sum, reduce_sum)
TENON_REDUCTION(mean, reduce_mean)
TENON_REDUCTION(prod, reduce_prod)
TENON_REDUCTION(amin, reduce_min)
TENON_REDUCTION(amax, reduce_max)
#undef TENON_REDUCTION

// The position of the first largest or smallest element along an axis: `argmax<1>(scores)`. NaN
// beats every number.
#define TENON_ARG_REDUCTION(NAME)                                                                  \
  constexpr Var NAME(Var x, Index axis = -1, Reduced reduced = Reduced::drop) {                    \
    return detail::arg_reduce(ops::NAME, x, axis, reduced);                                        \
  }                                                                                                \
  template <Index Axis = -1, Reduced How = Reduced::drop, detail::Typed X>                         \
  TENON_INLINE constexpr detail::Applied<detail::ArgReduce<ops::NAME, How, Axis>, X> NAME(         \
      X&& x, detail::ReducedTag<How> = {}) {                                                       \
    return detail::apply_to<detail::ArgReduce<ops::NAME, How, Axis>>(static_cast<X&&>(x));         \
  }                                                                                                \
  TENON_FORM(NAME, (Index Axis = -1, Reduced How = Reduced::drop, TENON_TYPE_EXPRESSION(1)),       \
             (TENON_TAKE_EXPRESSION(1), detail::ReducedTag<How> = {}),                             \
             tenon::NAME<Axis, How>(TENON_PASS_EXPRESSION(1)))

TENON_ARG_REDUCTION(argmax)
TENON_ARG_REDUCTION(argmin)

#undef TENON_ARG_REDUCTION

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/reduce.ipp>
#endif
