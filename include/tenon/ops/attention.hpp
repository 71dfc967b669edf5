// Scaled dot-product attention.
#pragma once

#include <tenon/ops/extents.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/softmax.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Attention {
  double scale = 1;
  TENON_ATTRIBUTES(scale)
};
} // namespace ops

namespace detail {

constexpr void infer_attention(Inference& in) {
  const IntSpan query = in[0].shape;
  const IntSpan key = in[1].shape;
  const IntSpan value = in[2].shape;
  if (!require_floating(in) || !require_same_dtype(in, lesser<Index>(in.count(), 4)) ||
      !in.require(in.count() < 5 || in[4].dtype == DType::boolean, "'keep' must be bool") ||
      !in.require(query.size() >= 2 && key.size() >= 2 && value.size() >= 2, "needs matrices") ||
      !in.require(may_equal(query.back(), key.back()), "query and key widths differ") ||
      !in.require(may_equal(key[key.size() - 2], value[value.size() - 2]),
                  "key and value counts differ"))
    return;
  const Index queries = query[query.size() - 2];
  Ints batch = batch_shape(query);
  if (!require_broadcast(in, batch, batch_shape(key)) ||
      !require_broadcast(in, batch, batch_shape(value)))
    return;
  for (Index i = 3; i < in.count(); ++i)
    if (!require_broadcast_to(in, in[i].shape, concatenated(batch, {queries, key[key.size() - 2]})))
      return;
  in.result(in[0].dtype, concatenated(batch, {queries, value.back()}));
}

constexpr Var is_not_finite(Var x) { return is_nan(x) | is_inf(x); }

/// A scale that shrinks comes before the product and one that grows after it, so that nothing
/// overflows unless a score does.
constexpr Var attention_scores(Var query, Var key, double scale) {
  const Var left = at_least_single(query);
  const Var right = transpose(at_least_single(key));
  if (scale > -1 && scale < 1) return matmul(left * scale, right);
  return matmul(left, right) * scale;
}

/// The rest of attention. `masks` are its operands after the values.
constexpr Var attend_by_scores(Var scores, Var value, Span<Var> masks, bool is_safe) {
  if (!masks.empty()) {
    const Var added = at_least_single(masks[0]);
    const Var keep =
        masks.size() == 2 ? masks[1] : added != -std::numeric_limits<double>::infinity();
    scores = where(keep, scores, 0) + added;
  }
  Var weights;
  if (is_safe) {
    // The softmax never sees such a row, so that the gradient has no NaN either.
    const Var is_void = is_not_finite(amax(scores, {-1}, Reduced::keep));
    weights = where(is_void, 0, tenon::softmax(where(is_void, 0, scores)));
  } else {
    weights = tenon::softmax(scores);
  }
  return cast(matmul(weights, at_least_single(value)), value.dtype());
}

template <bool IsSafe>
constexpr Vec<Var> expand_attention(Span<Var> operands, Attributes attributes) {
  const Var scores =
      attention_scores(operands[0], operands[1], attributes.as<ops::Attention>().scale);
  return {attend_by_scores(scores, operands[2], operands.from(3), IsSafe)};
}

constexpr bool pad_attention(Padding& in) {
  return !is_symbolic(in[0].shape.back()) && is_static(in[1].shape.from(in[1].rank() - 2));
}

/// The typed function takes a scale of 0 for the usual one.
constexpr bool spell_attention(Spelling& out) {
  const double scale = out.node.attributes.as<ops::Attention>().scale;
  return is_finite(scale) && scale != 0 && out.call("attention", out.real(scale, DType::f64));
}

template <bool IsSafe> constexpr Op attention_op(std::string_view name) {
  return built_in({.name = name,
                   .kind = Op::Kind::composite,
                   .min_operands = 3,
                   .max_operands = 5,
                   .attributes = fields_of<ops::Attention>,
                   .infer = infer_attention,
                   .expand = expand_attention<IsSafe>,
                   .padding = pad_attention,
                   .spell = IsSafe ? has_no_typed_form : spell_attention});
}

} // namespace detail

namespace ops {
/// (query [..., L, E], key [..., S, E], value [..., S, V], and optionally a mask that is added to
/// the scaled scores [..., L, S]). The score of a hidden key is first made zero, so nothing that
/// the key holds matters. Keys are hidden where a fifth operand, `keep`, is false; and without one,
/// where the mask is minus infinity.
inline constexpr Op attention = detail::attention_op<false>("attention");
/// The same with PyTorch's safe softmax: a query whose weights would be NaN, as they are when it
/// sees no key, has weights of zero.
inline constexpr Op safe_attention = detail::attention_op<true>("safe_attention");
} // namespace ops

namespace detail {

constexpr bool is_attention(const Op& op) {
  return op == ops::attention || op == ops::safe_attention;
}

/// By Newton's method, as `std::sqrt` is not a constant expression.
constexpr double inverse_square_root(Index value) {
  const auto target = static_cast<double>(greater_of<Index>(value, 1));
  double root = target;
  while ((root + target / root) / 2 < root) root = (root + target / root) / 2;
  return 1 / root;
}

/// What to add to the scores so that only the keys where `is_seen` is true count.
constexpr Var hiding(Var is_seen, Var added) {
  return where(is_seen, added, -std::numeric_limits<double>::infinity());
}

/// How many heads of the query share each head of the key, if broadcasting cannot match them.
constexpr Index heads_in_group(Var query, Var key) {
  if (query.rank() < 3 || key.rank() < 3) return 1;
  const Index heads = query.extent(-3);
  const Index shared = key.extent(-3);
  return shared > 1 && heads > shared && heads % shared == 0 ? heads / shared : 1;
}

/// Gives the heads of each group an axis, along which the keys and values then broadcast.
constexpr Var grouped_attention(Vec<Var> operands, double scale, Index group) {
  const Index heads = operands[0].extent(-3);
  for (Var& x : operands) {
    if (x.rank() < 3) continue;
    if (x.extent(-3) == heads) x = reshape(x, shape_with(x, x.rank() - 3, {heads / group, group}));
    else x = unsqueeze(x, {-3});
  }
  const Var y = operands[0].graph().add(ops::attention, operands, ops::Attention{scale});
  if (has_fault(y)) return y;
  return reshape_to(y,
                    {extents_of(y, 0, y.rank() - 4), heads, extents_of(y, y.rank() - 2, y.rank())});
}

/// `ops::attention`, with a scale of 0 standing for the usual one.
constexpr Var add_attention(Vec<Var> operands, double scale) {
  Var& query = operands[0];
  if (scale == 0 && query.rank() > 0 && !is_symbolic(query.extent(-1))) {
    scale = inverse_square_root(query.extent(-1));
  } else if (scale == 0 && query.rank() > 0) {
    const Var width = cast(extent_of(query, query.rank() - 1), DType::f64);
    query = query * cast(1 / sqrt(width), query.dtype());
    scale = 1;
  }
  if (operands.size() > 3 && operands[3].dtype() == DType::boolean && is_floating(query.dtype()))
    operands[3] = hiding(operands[3], query.graph().scalar(query.dtype(), 0));
  if (const Index group = heads_in_group(query, operands[1]); group > 1)
    return grouped_attention(operands, scale, group);
  return query.graph().add(ops::attention, operands, ops::Attention{scale});
}

} // namespace detail

/// `softmax(query * transpose(key) * scale + mask) * value`. The usual scale, which 0 stands for,
/// is one over the square root of the width. Each is [..., tokens, width]. A mask of bools
/// hides the keys where it is false. The heads, on the axis before the tokens, may be grouped: with
/// 8 for the query and 2 for the others, the first four share the first.
///
///     attention(query, key, value, mask)
constexpr Var attention(Var query, Var key, Var value, double scale = 0) {
  return detail::add_attention({query, key, value}, scale);
}
constexpr Var attention(Var query, Var key, Var value, Var mask, double scale = 0) {
  return detail::add_attention({query, key, value, mask}, scale);
}
constexpr Var attention(Var query, Var key, Var value, Var mask, Var keep, double scale = 0) {
  return detail::add_attention({query, key, value, mask, keep}, scale);
}

TENON_TYPED(attention, (double Scale = 0.0), Scale)

/// `attention` in which no query sees a later key. The queries are the last of the tokens, so keys
/// beyond their number are the past: `causal_attention(query, key, value)`.
constexpr Var causal_attention(Var query, Var key, Var value, double scale = 0) {
  using namespace detail;
  if (query.rank() < 2 || key.rank() < 2) return attention(query, key, value, scale);
  const Var keys = extent_of(key, -2);
  const Var past = keys - extent_of(query, -2);
  const Var latest = coordinates(query, -2) + past;
  return attention(query, key, value, range(keys) <= latest, scale);
}
TENON_TYPED(causal_attention, (double Scale = 0.0), Scale)

} // namespace tenon::inline TENON_ABI
