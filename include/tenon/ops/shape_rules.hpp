// Pieces that many operators' shape rules and padding rules share.
#pragma once

#include <tenon/ir/padding.hpp>
#include <tenon/ir/spelling.hpp>
#include <tenon/ops/typed.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
/// The attribute of every operator that works along one axis.
struct Axis {
  Index axis = 0; ///< counted from the start
  TENON_ATTRIBUTES(axis)
};
} // namespace ops

namespace detail {

/// A negative axis counts from the end. The result may still be out of range.
constexpr Index absolute_axis(Index axis, Index rank) {
  return axis < 0 && axis >= -rank ? axis + rank : axis;
}

constexpr bool require_axis(Inference& in, Index axis, Index rank) {
  return in.require(axis >= 0 && axis < rank, "axis is out of range");
}

/// Makes `axes` absolute, and checks that they are in range and distinct.
constexpr bool require_axes(Inference& in, Ints& axes, Index rank) {
  for (Index i = 0; i < axes.size(); ++i) {
    axes[i] = absolute_axis(axes[i], rank);
    if (!require_axis(in, axes[i], rank) ||
        !in.require(!axes.span().first(i).contains(axes[i]), "axis is repeated"))
      return false;
  }
  return true;
}

/// Checks that the first `count` operands have one element type.
constexpr bool require_same_dtype(Inference& in, Index count) {
  for (Index i = 1; i < count; ++i)
    if (!in.require(in[i].dtype == in[0].dtype, "element types differ")) return false;
  return true;
}

constexpr bool require_floating(Inference& in) {
  return in.require(is_floating(in[0].dtype), "needs floating-point elements");
}

constexpr bool require_indices(Inference& in, Index operand) {
  return in.require(in[operand].dtype == DType::i64 || in[operand].dtype == DType::i32,
                    "indices must be int32 or int64");
}

constexpr Ints traced_or_unknown(const Node& node) {
  if (node.is_traced) return node.traced;
  return Ints::filled(node.size(), unknown);
}

/// Reads an operand that lists axes or extents: its elements, or `unknown` for each.
constexpr bool require_list(Inference& in, Index operand, Ints& elements) {
  const Node& list = in[operand];
  if (!in.require(list.dtype == DType::i64 && list.rank() == 1, "needs a list of int64") ||
      !in.require(list.is_static(), "list has no fixed length") ||
      !in.require(list.size() <= max_traced_size, "list is too long"))
    return false;
  elements = traced_or_unknown(list);
  return true;
}

/// NumPy's rule.
constexpr bool broadcast_into(Ints& shape, IntSpan other) {
  while (shape.size() < other.size()) shape.insert(0, 1);
  Index* const aligned = shape.end() - other.size();
  for (Index i = 0; i < other.size(); ++i) {
    if (other[i] == 1 || other[i] == aligned[i]) continue;
    if (aligned[i] == 1 || (is_symbolic(aligned[i]) && !is_symbolic(other[i])))
      aligned[i] = other[i];
    else if (!is_symbolic(other[i])) return false;
    else if (is_symbolic(aligned[i])) aligned[i] = broadcast_symbols(aligned[i], other[i]);
  }
  return true;
}

constexpr bool require_broadcast(Inference& in, Ints& shape, IntSpan other) {
  return in.require(broadcast_into(shape, other), "shapes do not broadcast");
}

/// Checks that `other` can be stretched to `shape` without making it larger.
constexpr bool require_broadcast_to(Inference& in, IntSpan other, IntSpan shape) {
  Ints joint = shape;
  return in.require(broadcast_into(joint, other) && may_equal(joint, shape),
                    "shapes do not broadcast");
}

/// The padding rule of an operator that combines or moves elements only along its `axis`.
constexpr bool needs_static_axis(Padding& in) {
  return !is_symbolic(in[0].shape[in.node.attributes.as<ops::Axis>().axis]);
}

/// The padding rule of one that moves elements by the amounts in operands 1 and 2. It gives a
/// dimension that it changes no name, and a result with such a dimension is never padded.
constexpr bool needs_static_amounts(Padding& in) {
  return is_static(in[1].traced) && is_static(in[2].traced);
}

/// The padding rule of one whose second operand holds positions along `axis` of its first.
constexpr bool resolves_indices(Padding& in) {
  in.holds_indices(1, in.node.attributes.as<ops::Axis>().axis);
  return true;
}

/// The sum of two dimensions or traced elements; `unknown` if it has no name or is huge.
constexpr Index add_dimensions(Index a, Index b) {
  if (a == 0 || b == 0) return a + b;
  const bool are_small =
      a > -max_elements && a < max_elements && b > -max_elements && b < max_elements;
  return are_small ? a + b : unknown;
}

constexpr Index multiply_dimensions(Index a, Index b) {
  if (a == 0 || b == 0 || a == 1 || b == 1) return a * b;
  Index result = 0;
  if (is_symbolic(a) || is_symbolic(b) || __builtin_mul_overflow(a, b, &result) ||
      is_symbolic(result))
    return unknown;
  return result;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
