// Operators that give elements a new shape without reordering them, and `shape_of`.
//
// Extents and axes are operands rather than attributes, so one operator covers both the case where
// they are literals and the case where the graph computes them.
#pragma once

#include <tenon/ops/concat.hpp>
#include <tenon/ops/gather.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Reshape {
  bool zero_copies = false; ///< a 0 stands for the operand's extent on that axis
  TENON_ATTRIBUTES(zero_copies)
};
} // namespace ops

namespace detail {

/// A product of dimensions: a constant times symbols.
struct ElementCount {
  Index constant = 1;
  Ints symbols;

  constexpr explicit ElementCount(IntSpan shape) {
    for (const Index extent : shape) {
      if (is_symbolic(extent)) symbols.push_back(extent);
      else if (extent >= 0) constant *= extent;
    }
  }

  /// Removes the named symbols that both have.
  constexpr void cancel(ElementCount& other) {
    for (Index i = symbols.size() - 1; i >= 0; --i) {
      for (Index j = 0; j < other.symbols.size(); ++j) {
        if (!must_equal(symbols[i], other.symbols[j])) continue;
        symbols.erase(i);
        other.symbols.erase(j);
        break;
      }
    }
  }
};

constexpr void infer_reshape(Inference& in) {
  Ints shape;
  if (!require_list(in, 1, shape)) return;
  const bool zero_copies = in.attributes.as<ops::Reshape>().zero_copies;
  Index wildcard = -1;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      if (!require_axis(in, axis, in[0].rank())) return;
      shape[axis] = in[0].shape[axis];
    } else if (is_symbolic(shape[axis]) && zero_copies && axis < in[0].rank()) {
      // It may turn out to be 0.
      if (shape[axis] != in[0].shape[axis]) shape[axis] = unknown;
    } else if (shape[axis] < 0 && !is_symbolic(shape[axis])) {
      if (!in.require(shape[axis] == -1 && wildcard < 0, "only one extent may be -1")) return;
      wildcard = axis;
    }
  }
  if (!in.require(is_countable(shape), "element count changes")) return;
  ElementCount have(in[0].shape);
  ElementCount want(shape);
  const bool all_static = have.symbols.empty() && want.symbols.empty();
  have.cancel(want);
  if (wildcard >= 0) {
    const bool divides = want.constant != 0 && have.constant % want.constant == 0;
    if (!in.require(divides || !all_static, "element count changes")) return;
    Index rest = divides && want.symbols.empty() ? have.constant / want.constant : unknown;
    for (const Index symbol : have.symbols) rest = multiply_dimensions(rest, symbol);
    shape[wildcard] = rest;
  } else if (!in.require(!all_static || have.constant == want.constant, "element count changes")) {
    return;
  }
  if (in[0].is_traced) in.trace(in[0].traced);
  in.result(in[0].dtype, shape);
}

constexpr void infer_expand(Inference& in) {
  Ints target;
  if (!require_list(in, 1, target)) return;
  Ints shape = in[0].shape;
  if (!in.require(is_valid_shape(target), "extent is negative or too large") ||
      !require_broadcast(in, shape, target))
    return;
  if (in[0].is_traced && in[0].size() == 1 && is_valid_shape(shape) &&
      is_traceable(in[0].dtype, shape))
    in.trace(Ints::filled(product(shape), in[0].traced[0]));
  in.result(in[0].dtype, shape);
}

/// The product of the extents before each dynamic dimension, the dimension, and so on to the end.
constexpr Ints blocks_between_symbols(IntSpan shape) {
  Ints blocks{1};
  for (const Index extent : shape) {
    if (is_symbolic(extent)) blocks.append({extent, 1});
    else blocks.back() *= extent;
  }
  return blocks;
}

constexpr bool pad_reshape(Padding& in) {
  return blocks_between_symbols(in[0].shape) == blocks_between_symbols(in.node.shape);
}

constexpr bool spell_new_shape(Spelling& out) {
  return out.call(out.node.op->name, comma_separated(out.node.shape));
}

} // namespace detail

namespace ops {

inline constexpr Op shape_of =
    detail::built_in({.name = "shape_of",
                      .infer =
                          [](Inference& in) {
                            in.trace(in[0].shape);
                            in.result(DType::i64, {in[0].rank()});
                          },
                      .reference =
                          [](const Call& call) {
                            for (Index axis = 0; axis < call.operands[0].rank(); ++axis)
                              call.results[0].set(axis, call.operands[0].shape[axis]);
                          }});

/// (x, shape). One extent may be -1. With `zero_copies`, a 0 stands for x's extent on that axis.
inline constexpr Op reshape = detail::built_in(
    {.name = "reshape",
     .min_operands = 2,
     .attributes = fields_of<Reshape>,
     .shape_operands = 0b10,
     .infer = detail::infer_reshape,
     .reference =
         [](const Call& call) {
           detail::copy_elements(call.results[0], 0, call.operands[0], 0, call.results[0].size());
         },
     .padding = detail::pad_reshape,
     .spell = detail::spell_new_shape});

/// (x, shape): x broadcast with a tensor of that shape.
inline constexpr Op expand =
    detail::built_in({.name = "expand",
                      .min_operands = 2,
                      .shape_operands = 0b10,
                      .infer = detail::infer_expand,
                      .reference =
                          [](const Call& call) {
                            for (detail::Position at(call.results[0].shape); at; ++at)
                              detail::copy_elements(call.results[0], at.flat(), call.operands[0],
                                                    at.flat_in(call.operands[0].shape));
                          },
                      .padding = detail::ignores_padding,
                      .spell = detail::spell_new_shape});

} // namespace ops

/// The extents as a list of int64: `shape_of(x)` of a 2x3 matrix is [2, 3].
constexpr Var shape_of(Var x) { return x.graph().add(ops::shape_of, {x}); }

/// The same elements in another shape, of which one extent may be -1: `reshape<2, -1>(x)`.
constexpr Var reshape(Var x, Var shape) {
  return x.graph().add(ops::reshape, {x, shape}, ops::Reshape{});
}
constexpr Var reshape(Var x, IntSpan shape) {
  return x.shape() == shape ? x : reshape(x, x.graph().integers(shape));
}

/// x broadcast with a tensor of that shape: `expand<4, 1>(x)` of [3] is [4, 3].
constexpr Var expand(Var x, Var shape) { return x.graph().add(ops::expand, {x, shape}); }
constexpr Var expand(Var x, IntSpan shape) {
  return x.shape() == shape ? x : expand(x, x.graph().integers(shape));
}

TENON_TYPED_VIEW(expand)

/// x stretched to exactly that shape: `broadcast<4, 3>(row)`. Unlike `expand`, x may not enlarge
/// it.
constexpr Var broadcast(Var x, IntSpan shape) {
  const Var result = expand(x, shape);
  if (detail::may_equal(result.shape(), shape)) return result;
  return detail::internals(x.graph()).refuse("broadcast", "shapes do not broadcast", {x});
}

TENON_TYPED_VIEW(broadcast)

/// A tensor of x's type and shape, filled with `value`: `full_like(x, 0)`.
template <Element T> constexpr Var full_like(Var x, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (is_integer(x.dtype()) && value != static_cast<T>(detail::convert<Index>(value)))
      return detail::internals(x.graph()).refuse("full_like", "element types differ", {x});
  }
  const Var element = detail::checked_scalar(x.graph(), x.dtype(), value);
  return x.rank() == 0 ? element : expand(element, shape_of(x));
}

namespace detail {

/// One extent of x, as a list of one int64.
constexpr Var extent_of(Var x, Index axis) {
  const Index extent = x.extent(axis);
  return is_symbolic(extent) ? gather(shape_of(x), x.graph().integers({axis}))
                             : x.graph().integers({extent});
}

/// A dynamic extent is taken from the axis of x that has it.
template <class Extents> struct Reshape;
template <Index... Extents> struct Reshape<Shape<Extents...>> : ViewBuild {
  static constexpr Var build(Var x) {
    if (is_static(span_of<Extents...>)) return tenon::reshape(x, span_of<Extents...>);
    Vec<Var> extents;
    for (const Index extent : span_of<Extents...>) {
      Index axis = 0;
      while (axis < x.rank() && !must_equal(x.extent(axis), extent)) ++axis;
      if (is_symbolic(extent) && axis == x.rank())
        return internals(x.graph()).refuse("reshape", "element count changes", {x});
      extents.push_back(is_symbolic(extent) ? extent_of(x, axis) : x.graph().integers({extent}));
    }
    return tenon::reshape(x, tenon::concat(extents, 0));
  }
};

struct FillLike {
  static constexpr Var build(Var x, Var element) {
    if (element.dtype() != x.dtype())
      return internals(x.graph()).refuse("full_like", "element types differ", {x, element});
    return tenon::expand(element, tenon::shape_of(x));
  }
};

} // namespace detail

// A view must be reshapeable without a copy.
TENON_TYPED_AS(reshape, (Index... Extents), detail::Reshape<Shape<Extents...>>)
TENON_TYPED_AS(shape_of, (class = void), detail::Plain<ops::shape_of>)

template <detail::Typed X, detail::Number Number>
TENON_INLINE constexpr detail::Applied<detail::FillLike, X, Number&> full_like(X&& x,
                                                                               Number number) {
  return detail::apply_to<detail::FillLike>(static_cast<X&&>(x), number);
}
TENON_FORM_OF_2(full_like, EXPRESSION, OTHER)

} // namespace tenon::inline TENON_ABI
