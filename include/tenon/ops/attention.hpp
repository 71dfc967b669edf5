// Scaled dot-product attention.
#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/softmax.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

constexpr void infer_attention(Inference& in) {
  const IntSpan query = in[0].shape;
  const IntSpan key = in[1].shape;
  const IntSpan value = in[2].shape;
  if (!require_floating(in) || !require_same_dtype(in, in.count()) ||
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
  if (in.count() == 4 &&
      !require_broadcast_to(in, in[3].shape, concatenated(batch, {queries, key[key.size() - 2]})))
    return;
  in.result(in[0].dtype, concatenated(batch, {queries, value.back()}));
}

constexpr Vec<Var> expand_attention(Span<Var> operands, Attributes attributes) {
  const Var scores = matmul(operands[0], transpose(operands[1])) * attributes.real(0);
  return {
      matmul(tenon::softmax(operands.size() == 4 ? scores + operands[3] : scores), operands[2])};
}

} // namespace detail

namespace ops {
/// (query [..., L, E], key [..., S, E], value [..., S, V], and optionally a mask that is added to
/// the scaled scores [..., L, S]).
inline constexpr Op attention = detail::built_in({.name = "attention",
                                                  .kind = Op::Kind::composite,
                                                  .min_operands = 3,
                                                  .max_operands = 4,
                                                  .attributes = "scale.",
                                                  .infer = detail::infer_attention,
                                                  .expand = detail::expand_attention});
} // namespace ops

namespace detail {

/// By Newton's method, as `std::sqrt` is not a constant expression.
constexpr double inverse_square_root(Index value) {
  const auto target = static_cast<double>(greater_of<Index>(value, 1));
  double root = target;
  while ((root + target / root) / 2 < root) root = (root + target / root) / 2;
  return 1 / root;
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
  return query.graph().add(ops::attention, operands, {scale});
}

} // namespace detail

/// `softmax(query * transpose(key) * scale + mask) * value`. The usual scale, which 0 stands for,
/// is one over the square root of the width.
constexpr Var attention(Var query, Var key, Var value, double scale = 0) {
  return detail::add_attention({query, key, value}, scale);
}
constexpr Var attention(Var query, Var key, Var value, Var mask, double scale = 0) {
  return detail::add_attention({query, key, value, mask}, scale);
}

} // namespace tenon::inline TENON_ISA
