// Moves `dequantize` toward the outputs, past whatever only picks or rearranges elements. Those
// then handle bytes, and a `quantize` that follows cancels it.
#pragma once

#include <tenon/ops/quantized.hpp>
#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

constexpr bool selects_elements(const Op& op) {
  return is_rearrangement(op) || op == ops::slice || op == ops::gather || op == ops::expand ||
         op == ops::max_pool || op == ops::reduce_max || op == ops::pad;
}

constexpr bool has_positive_scale(const Match& m, Var quantization) {
  return m.is_number(quantization.operand(1)) && m.number(quantization.operand(1)) > 0;
}

/// Whether each window holds an element, as the lowest byte does not stand for minus infinity.
constexpr bool has_no_empty_window(Var pool) {
  if (pool->is(ops::reduce_max)) return pool.operand(0)->size() > 0;
  const auto window = pool->attributes.as<ops::Pool>();
  for (Index axis = 0; axis < window.axes(); ++axis)
    if (const Index padding = greater_of(window.pad_before(axis), window.pad_after(axis));
        padding >= window.window[axis] || (padding > 0 && window.dilations[axis] > 1))
      return false;
  return true;
}

constexpr Var select_before_dequantizing(Match& m) {
  const Var root = m.root();
  const Var real = m[y];
  if (root.operand(0).id() != real.id() || !dequantizes_bytes(real))
    return m.decline("the elements are not bytes with one scale");
  Vec<Var> operands = operands_of(root);
  operands[0] = real.operand(0);
  if (root->is(ops::pad)) {
    if (!m.is_number(operands[2]) || m.number(operands[2]) != 0)
      return m.decline("the padding is not zero");
    operands[2] = real.operand(2);
  } else if (root->is(ops::max_pool) || root->is(ops::reduce_max)) {
    if (!has_positive_scale(m, real) || !has_no_empty_window(root))
      return m.decline("the largest byte may not give the largest value");
  }
  return with_operand(real, 0, reapply(root, operands));
}

/// Looks up rows of a quantised table, so that only those are ever real numbers.
constexpr Var gather_before_dequantizing(Match& m) {
  const Var table = m[w];
  const Var indices = m[k];
  const Index axis = m.root()->attributes.as<ops::Axis>().axis;
  const auto how = table->attributes.as<ops::Quantization>();
  if (!table->is_static()) return m.decline("the table's shape is not constant");
  const Var rows = gather(table.operand(0), indices, axis);
  const auto for_rows = [&](Var parameter) {
    if (parameter.rank() == 0) return parameter;
    if (how.axis != axis) {
      const Var picked = how.block == 0 ? parameter : gather(parameter, indices, axis);
      const Index moved = how.axis > axis ? how.axis + indices.rank() - 1 : how.axis;
      return spread_over(picked, rows, {{moved}, how.block});
    }
    if (how.block == 0) return gather(spread_over(parameter, table, how), indices, 0);
    return gather(parameter, mod(indices, greater_of<Index>(table.extent(axis), 1)) / how.block,
                  axis);
  };
  const Var scale = for_rows(table.operand(1));
  if (scale.rank() == 0) return with_operand(table, 0, rows);
  return scaled_back(rows, scale, for_rows(table.operand(2)));
}

constexpr Var gather_before_unpacking(Match& m) {
  if (m.root()->attributes.as<ops::Axis>().axis == m[w].rank() - 1)
    return m.decline("the elements are picked from within bytes");
  return reapply(m[w], {with_operand(m.root(), 0, m[w].operand(0))});
}

constexpr bool are_same_number(const Match& m, Var a, Var b) {
  return a.id() == b.id() ||
         (a.dtype() == b.dtype() && m.is_number(a) && m.is_number(b) && m.number(a) == m.number(b));
}

/// A byte times a scale and divided by it again is within 2^-15 of where it began.
constexpr Var cancel_quantization(Match& m) {
  const Var root = m.root();
  const Var scale = root.operand(1);
  if (!dequantizes_bytes(m[y]) || !are_same_number(m, m[y].operand(1), scale) ||
      !are_same_number(m, m[y].operand(2), root.operand(2)))
    return m.decline("the scales or the zero points differ");
  if (m.is_number(scale) && !is_moderate(m.number(scale))) return m.decline("the scale is extreme");
  return m[y].operand(0);
}

constexpr Var quantize_before_joining(Match& m) {
  if (m.root().operand(1).rank() != 0) return m.decline("there is more than one scale");
  Vec<Var> parts = operands_of(m[y]);
  for (Var& part : parts) part = with_operand(m.root(), 0, part);
  return reapply(m[y], parts);
}

// These patterns are templates, so that a program without quantised graphs never builds them.
template <class = void> inline constexpr auto dequantized = node(ops::dequantize);

// clang-format off
template <class Deferred = void>
inline constexpr auto quantized_views = rule_set(
    rule("select-before-dequantize", user_of(selects_elements, varying(as(y, dequantized<Deferred>))),
         select_before_dequantizing, Changes::rounding),
    rule("gather-before-dequantize", node(ops::gather, fixed(as(w, dequantized<Deferred>)), varying(k)),
         gather_before_dequantizing),
    rule("gather-before-unpack", node(ops::gather, as(w, node(ops::unpack_int4)), any),
         gather_before_unpacking),
    rule("shape-of-dequantize", node(ops::shape_of, node(ops::dequantize, x, any, any)),
         node(ops::shape_of, x)),
    rule("quantize-dequantize", node(ops::quantize, as(y, dequantized<Deferred>), any, any),
         cancel_quantization, Changes::rounding),
    rule("quantize-before-concat", node(ops::quantize, once(as(y, node(ops::concat))), any, any),
         quantize_before_joining));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::rules
