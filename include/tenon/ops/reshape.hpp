// Operators that give elements a new shape without reordering them, and `shape_of`.
//
// Extents and axes are operands rather than attributes, so one operator covers both the case where
// they are literals and the case where the graph computes them.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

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
     .reference = [](const Call& call) {
       detail::copy_elements(call.results[0], 0, call.operands[0], 0, call.results[0].size());
     }});

/// (x, shape): x broadcast with a tensor of that shape.
inline constexpr Op expand =
    detail::built_in({.name = "expand",
                      .min_operands = 2,
                      .shape_operands = 0b10,
                      .infer = detail::infer_expand,
                      .reference = [](const Call& call) {
                        for (detail::Position at(call.results[0].shape); at; ++at)
                          detail::copy_elements(call.results[0], at.flat(), call.operands[0],
                                                at.flat_in(call.operands[0].shape));
                      }});

} // namespace ops

/// The extents as a list of int64: a literal if they are all constants.
constexpr Var shape_of(Var x) { return x.graph().add(ops::shape_of, {x}); }

constexpr Var reshape(Var x, Var shape) {
  return x.graph().add(ops::reshape, {x, shape}, ops::Reshape{});
}
constexpr Var reshape(Var x, IntSpan shape) {
  return x.shape() == shape ? x : reshape(x, x.graph().integers(shape));
}

constexpr Var expand(Var x, Var shape) { return x.graph().add(ops::expand, {x, shape}); }
constexpr Var expand(Var x, IntSpan shape) {
  return x.shape() == shape ? x : expand(x, x.graph().integers(shape));
}

/// x stretched to exactly that shape; `expand` also lets x stretch the shape.
constexpr Var broadcast(Var x, IntSpan shape) {
  const Var result = expand(x, shape);
  if (detail::may_equal(result.shape(), shape)) return result;
  return detail::internals(x.graph()).refuse("broadcast", "shapes do not broadcast", {x});
}

/// A tensor of x's type and shape, filled with `value`.
template <Element T> constexpr Var full_like(Var x, T value) {
  const Var element = x.graph().scalar(x.dtype(), value);
  return x.rank() == 0 ? element : expand(element, shape_of(x));
}

} // namespace tenon::inline TENON_ABI
