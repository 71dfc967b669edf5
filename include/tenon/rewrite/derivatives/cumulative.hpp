// Derivatives of running products and of running totals of exponentials.
#pragma once

#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/slice.hpp>
#include <tenon/rewrite/derivatives/backward.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// A running operator from the end of the axis to its start.
constexpr Var from_the_end(const Op& op, Var values, ops::Axis along) {
  return flipped(values.graph().add(op, {flipped(values, along.axis)}, along), along.axis);
}

/// The slope of a product is the product of the other factors. That is a quotient up to the first
/// zero, is the product with a 1 in its place there, and is zero after it.
constexpr void through_cumprod(Backward& step) {
  const auto along = step.attributes().as<ops::Axis>();
  const Var factors = at_least_single(step.operand(0));
  const Var is_zero = factors == 0;
  const Var zeros = cumsum(cast(is_zero, DType::i64), along.axis);
  const Var is_first_zero = is_zero & (zeros == 1);
  const Var patched = where(is_first_zero, 1, factors);
  const Var products = factors.graph().add(ops::cumprod, {patched}, along);
  const Var terms = at_least_single(step.gradient()) * products;
  const Var before = from_the_end(ops::cumsum, where(zeros == 0, terms, 0), along);
  const Var quotient = before / where(is_zero, 1, factors);
  const Var slope = where(is_first_zero, from_the_end(ops::cumsum, terms, along), quotient);
  step.give(0, cast(slope, step.operand(0).dtype()));
}

/// Element i gets `dy[j] * exp(x[i] - y[j])` from each j from i on. The sums are taken by their
/// logarithms, for the positive and the negative gradients apart.
constexpr void through_log_cumsum_exp(Backward& step) {
  constexpr double nothing = -std::numeric_limits<double>::infinity();
  const auto along = step.attributes().as<ops::Axis>();
  const Var terms = cast(step.operand(0), DType::f64);
  const Var totals = terms.graph().add(ops::log_cumsum_exp, {terms}, along);
  // Both parts get a little more, which cancels, so that a logarithm has a slope at a gradient of
  // 0.
  constexpr double little = 0x1p-60;
  const auto part = [&](Var weights) {
    const Var shares = where(totals == nothing, nothing, log(weights + little) - totals);
    return exp(terms + from_the_end(ops::log_cumsum_exp, shares, along));
  };
  const Var gradient = cast(step.gradient(), DType::f64);
  const Var is_negative = gradient < 0;
  const Var positive = part(where(is_negative, 0, gradient));
  step.give(0, cast(positive - part(where(is_negative, -gradient, 0)), step.operand(0).dtype()));
}

} // namespace tenon::inline TENON_ABI::detail::derivatives
