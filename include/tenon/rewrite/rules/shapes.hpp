// Reshapes, transposes and the other operators that only move elements: dropped where they do
// nothing, merged where they meet, and otherwise given one spelling.
#pragma once

#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

constexpr Var drop_if_same_shape(Match& m) {
  return must_equal(m[x].shape(), m.root().shape()) ? m[x] : m.decline("the shapes may differ");
}

/// One extent as a list of one int64, read from an input if it is a symbol; or no value.
constexpr Var extent_from_inputs(Graph& graph, Index extent) {
  if (!is_symbolic(extent)) return graph.integers({extent});
  for (const NodeId id : graph.inputs())
    for (Index axis = 0; axis < graph[id].rank(); ++axis)
      if (must_equal(graph[id].shape[axis], extent)) return extent_of({graph, id}, axis);
  return {};
}

/// A list of extents that needs nothing but the inputs' shapes; or no value.
constexpr Var shape_from_inputs(Graph& graph, IntSpan shape) {
  if (is_static(shape)) return graph.integers(shape);
  if (shape.contains(unknown)) return {};
  for (const NodeId id : graph.inputs())
    if (graph[id].shape == shape) return shape_of({graph, id});
  Vec<Var> extents;
  for (const Index extent : shape) {
    extents.push_back(extent_from_inputs(graph, extent));
    if (!extents.back().has_value()) return {};
  }
  return extents.size() == 1 ? extents[0] : concat(extents, 0);
}

/// `value` under that shape; or no value if the shape cannot be named.
constexpr Var reshaped(Var value, IntSpan shape) {
  if (must_equal(value.shape(), shape)) return value;
  const Var list = shape_from_inputs(value.graph(), shape);
  return list.has_value() ? reshape(value, list) : Var();
}

/// Asking a value for its shape counts as a use, which would keep it from being fused or folded.
constexpr Var read_shape_from_inputs(Match& m) {
  const Var list = shape_from_inputs(m.graph(), m[x].shape());
  return list.has_value() ? list : m.decline("the inputs do not fix the shape");
}

constexpr Var spell_out_reshape(Match& m) {
  const Var root = m.root();
  if (m[s]->has_integers() && m[s]->traced == root.shape() &&
      !root->attributes.as<ops::Reshape>().zero_copies)
    return root;
  const Var result = reshaped(m[x], root.shape());
  return result.has_value() ? result : m.decline("the inputs do not fix the shape");
}

constexpr Var merge_reshapes(Match& m) {
  if (const Var result = reshaped(m[x], m.root().shape()); result.has_value()) return result;
  const bool copies_no_extent = !m.root()->attributes.as<ops::Reshape>().zero_copies ||
                                (m[s]->has_integers() && !m[s]->traced.contains(0));
  return copies_no_extent ? reshape(m[x], m[s]) : m.decline("the shape refers to the inner one");
}

constexpr Var merge_transposes(Match& m) {
  return transpose(m[x], permuted(m[t]->attributes.as<ops::Transpose>().order,
                                  m.root()->attributes.as<ops::Transpose>().order));
}

constexpr Var transpose_as_reshape(Match& m) {
  const IntSpan order = m.root()->attributes.as<ops::Transpose>().order;
  if (order == iota(0, order.size()).span()) return m[x];
  Index last = -1;
  for (const Index axis : order) {
    if (m[x].extent(axis) == 1) continue;
    if (axis < last) return m.decline("elements change places");
    last = axis;
  }
  return m[x]->is_static() ? reshape(m[x], m.root().shape())
                           : m.decline("the shape is not constant");
}

/// Two shapes of one size, with their axes split into factors until they are the same.
struct CommonFactors {
  Ints extents;
  Ints first_axes;  ///< for each factor, the axis of the first shape that it is part of
  Ints second_axes; ///< and of the second
  bool exist = true;

  constexpr CommonFactors(Ints first, Ints second) {
    for (Index i = 0, j = 0; exist && i < first.size() && j < second.size();) {
      if (first[i] == 1) ++i;
      else if (second[j] == 1) ++j;
      else take(first[i], second[j], i, j);
    }
  }

  /// The factors, listed axis by axis in that order.
  static constexpr Ints in_order(IntSpan axes, IntSpan order) {
    Ints factors;
    for (const Index axis : order)
      for (Index factor = 0; factor < axes.size(); ++factor)
        if (axes[factor] == axis) factors.push_back(factor);
    return factors;
  }

private:
  constexpr void take(Index& first, Index& second, Index first_axis, Index second_axis) {
    const Index factor = lesser(first, second);
    exist = first % factor == 0 && second % factor == 0;
    extents.push_back(factor);
    first_axes.push_back(first_axis);
    second_axes.push_back(second_axis);
    first /= factor;
    second /= factor;
  }
};

/// Two transposes with a reshape between them are one transpose of finer axes.
constexpr Var merge_transposes_across_reshape(Match& m) {
  if (m[t]->size() <= 0 || m[y]->size() <= 0) return m.decline("the shape is not constant");
  const CommonFactors factors(m[t].shape(), m[y].shape());
  if (!factors.exist || factors.extents.size() > max_rank)
    return m.decline("the reshape cuts across axes");
  const Ints before = CommonFactors::in_order(
      factors.first_axes, inverse_permutation(m[t]->attributes.as<ops::Transpose>().order));
  const Ints after =
      CommonFactors::in_order(factors.second_axes, m.root()->attributes.as<ops::Transpose>().order);
  const Var split = reshape(m[x], permuted(factors.extents, before));
  return reshape(transpose(split, permuted(inverse_permutation(before), after)), m.root().shape());
}

constexpr Var merge_expands(Match& m) {
  return m.root()->is_static() ? expand(m[x], m.root().shape())
                               : m.decline("the shape is not constant");
}

constexpr Var drop_whole_slice(Match& m) {
  if (!m[s]->has_integers()) return m.decline("the steps are not constant");
  for (const Index step : m[s]->traced)
    if (step < 0) return m.decline("the slice runs backwards");
  return drop_if_same_shape(m);
}

/// A slice that takes exactly one of the parts that were joined.
constexpr Var pick_part(Match& m) {
  const Var root = m.root();
  const Var whole = m[y];
  const Index axis = whole->attributes.as<ops::Axis>().axis;
  for (Index i = 1; i < 5; ++i)
    if (!root.operand(i)->has_integers()) return m.decline("the bounds are not constant");
  if (root.operand(3)->size() != 1 || is_symbolic(whole.extent(axis)) ||
      absolute_axis(root.operand(3)->traced[0], whole.rank()) != axis)
    return m.decline("the slice is not along the joined axis");
  const SliceRange range =
      slice_range_along(whole.shape(), axis, [&](Index i) { return root.operand(i)->traced; });
  Index start = 0;
  for (const NodeId id : whole->operands) {
    const Var part(m.graph(), id);
    if (range.step == 1 && range.start == start && range.count == part.extent(axis)) return part;
    start += part.extent(axis);
  }
  return m.decline("the slice is not one whole part");
}

/// Drops empty parts, and opens parts that are themselves joined along the same axis.
constexpr Var flatten_concat(Match& m) {
  // Without a limit, a long chain of joins would take quadratic time.
  constexpr Index most_parts = 32;
  const Var root = m.root();
  const Index axis = root->attributes.as<ops::Axis>().axis;
  Vec<Var> parts;
  for (const Var part : operands_of(root)) {
    const bool opens = part->is(ops::concat) && part->attributes.as<ops::Axis>().axis == axis &&
                       m.is_used_once(part) && m.is_fixed(part) == m.is_fixed(root) &&
                       root->operands.size() + part->operands.size() <= most_parts;
    if (opens) parts.append(operands_of(part));
    else if (part.extent(axis) != 0) parts.push_back(part);
  }
  if (parts.empty()) return root.operand(0);
  return parts.size() == 1 ? parts[0] : concat(parts, axis);
}

/// Consecutive indices are a slice, which needs no copy.
constexpr Var gather_as_slice(Match& m) {
  const Index axis = m.root()->attributes.as<ops::Axis>().axis;
  const Index extent = m[x].extent(axis);
  const IntSpan indices = m[k]->traced;
  if (!m[k]->has_integers() || indices.empty() || is_symbolic(extent) || m[x]->is_traced ||
      m.root().shape().contains(unknown))
    return m.decline("the indices or the shape are not constant");
  const Index first = indices[0] < 0 ? indices[0] + extent : indices[0];
  if (first < 0 || first > extent - indices.size()) return m.decline("an index is out of range");
  for (Index i = 0; i < indices.size(); ++i)
    if (indices[i] != indices[0] + i) return m.decline("the indices are not consecutive");
  return reshaped(slice(m[x], axis, first, first + indices.size()), m.root().shape());
}

constexpr bool is_any_reduction(const Op& op) {
  Reduction which{};
  return is_reduction(op, which);
}

/// A sum of one term still turns -0 into +0.
constexpr Var skip_reduction(Match& m) {
  const Var same = drop_if_same_shape(m);
  const bool adds = m.root()->is(ops::reduce_sum) || m.root()->is(ops::reduce_mean);
  return same.has_value() && adds && is_floating(same.dtype()) ? same + 0 : same;
}

template <class = void>
inline constexpr auto shapes = rule_set(
    rule("reshape-to-same", node(ops::reshape, x, any), drop_if_same_shape),
    rule("merge-reshapes", node(ops::reshape, node(ops::reshape, x, any), s), merge_reshapes),
    rule("spell-out-reshape", node(ops::reshape, x, s), spell_out_reshape),
    rule("shape-from-inputs", node(ops::shape_of, x), read_shape_from_inputs),
    rule("merge-transposes", node(ops::transpose, as(t, node(ops::transpose, x))),
         merge_transposes),
    rule("transpose-as-reshape", node(ops::transpose, x), transpose_as_reshape),
    rule("merge-transposes-across-reshape",
         node(ops::transpose, as(y, node(ops::reshape, as(t, node(ops::transpose, x)), any))),
         merge_transposes_across_reshape),
    rule("expand-to-same", node(ops::expand, x, any), drop_if_same_shape),
    rule("merge-expands", node(ops::expand, node(ops::expand, x, any), any), merge_expands),
    rule("whole-slice", node(ops::slice, x, any, any, any, s), drop_whole_slice),
    rule("slice-of-concat", node(ops::slice, as(y, node(ops::concat)), any, any, any, any),
         pick_part),
    rule("flatten-concat", node(ops::concat), flatten_concat),
    rule("gather-as-slice", node(ops::gather, x, k), gather_as_slice),
    rule("pad-by-nothing", node(ops::pad, x, 0, c), x),
    rule("reduce-nothing", node(is_any_reduction, x, any), skip_reduction));

} // namespace tenon::inline TENON_ABI::detail::rules
