// Questions, patterns and builders that several rule sets share.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/rewrite/matcher.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

using namespace patterns;

constexpr bool is_elementwise(const Op& op) { return op.function != Function::none; }
constexpr bool is_rearrangement(const Op& op) { return op == ops::reshape || op == ops::transpose; }
using detail::is_product;

constexpr bool gives_floats(Match& m) {
  return m.require(is_floating(m.root().dtype()), "the elements are not floating-point");
}

/// Sixteen-bit floats have too little range and precision to be regrouped.
constexpr bool can_regroup(Match& m) {
  const DType dtype = m.root().dtype();
  return m.require(dtype == DType::f32 || dtype == DType::f64,
                   "the elements are not float32 or float64");
}

constexpr bool decides_no_ties(Match& m) {
  return m.require(!m.may_decide_ties(), "the result is rounded or compared, and ties could flip");
}

/// For a rule that moves a factor or a term to another place in the arithmetic.
constexpr bool can_reorder(Match& m) { return can_regroup(m) && decides_no_ties(m); }

/// A sum is -0 only if all its terms are, and that of a product starts from +0.
constexpr bool is_never_negative_zero(const Match& m, Var value, int depth = 3) {
  if (!is_floating(value.dtype()) || is_product(*value->op)) return true;
  if (m.is_number(value)) return to_word(m.number(value)) != to_word(-0.0);
  if (depth == 0) return false;
  if (is_rearrangement(*value->op)) return is_never_negative_zero(m, value.operand(0), depth - 1);
  return value->is(ops::add) && (is_never_negative_zero(m, value.operand(0), depth - 1) ||
                                 is_never_negative_zero(m, value.operand(1), depth - 1));
}

/// For a rule that is exact but for the sign of a zero, which `is_kept` says it keeps here.
constexpr bool keeps_signed_zeros(Match& m, bool is_kept) {
  return m.require(is_kept || m.options().may_change_special_values,
                   "the sign of a zero could change");
}

/// Whether broadcasting `part` with `whole` is sure to give `whole`.
constexpr bool fits_within(IntSpan part, IntSpan whole) {
  const Index offset = whole.size() - part.size();
  if (offset < 0) return false;
  for (Index axis = 0; axis < part.size(); ++axis)
    if (part[axis] != 1 && !must_equal(part[axis], whole[offset + axis])) return false;
  return true;
}

/// Whether `part`, broadcast to `whole`, changes along no axis but `axis`.
constexpr bool varies_only_along(Var part, Var whole, Index axis) {
  if (!part->is_static() || !fits_within(part.shape(), whole.shape())) return false;
  const Index own_axis = axis - (whole.rank() - part.rank());
  return part->size() == 1 || (own_axis >= 0 && part->size() == part.extent(own_axis));
}

/// The axis of a product's result that its weight's outputs lie along.
constexpr Index channel_axis(Var product) {
  return product->is(ops::matmul) ? product.rank() - 1 : 1;
}

/// `name`, of a type that is not known before `Deferred` is. A long pattern is built on this, so
/// that only a program that applies it pays for the compiler's choosing among its operators.
template <class Deferred> constexpr Variable deferred(const Variable& name) { return name; }

inline constexpr auto any_product = once(varying(as(p, node(is_product, any, any))));
inline constexpr auto biased_product = either(any_product, once(any_product + fixed(any)));

/// The operator of `model`, with its attributes, on other operands.
constexpr Var reapply(Var model, Span<Var> operands) {
  return internals(model.graph()).add_encoded(*model->op, operands, model->attributes);
}

constexpr Var with_operand(Var model, Index position, Var operand) {
  Vec<Var> operands = operands_of(model);
  operands[position] = operand;
  return reapply(model, operands);
}

/// Whether a number is so far from zero and infinity that two of them multiply safely in float32.
constexpr bool is_moderate(double value) {
  const double magnitude = value < 0 ? -value : value;
  return magnitude > 1e-15 && magnitude < 1e15;
}

} // namespace tenon::inline TENON_ABI::detail::rules
