// What keeps an operator that is composed from others from losing digits between its steps.
#pragma once

#include <tenon/ops/reduce.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Leaves integers alone, for shape rules to refuse where they do not belong.
constexpr Var at_least_single(Var x) { return cast(x, working_type(x.dtype())); }

constexpr Vec<Var> all_at_least_single(Span<Var> values) {
  Vec<Var> widened;
  for (const Var value : values) widened.push_back(at_least_single(value));
  return widened;
}

/// `formula(x)`, rounded to a 16-bit x's type once, and not after each of its steps.
template <class Formula> constexpr Var rounded_once(Var x, const Formula& formula) {
  return cast(formula(at_least_single(x)), x.dtype());
}

/// Between here and zero, `exp(x) - 1` loses more to cancellation than its series leaves out.
constexpr double series_start(DType dtype) { return dtype == DType::f64 ? -0x1p-17 : -0x1p-7; }

/// `exp(x) - 1` from `series_start` to zero, and x above that.
constexpr Var exp_series(Var x) {
  const Var near = clip(x, series_start(x.dtype()), 0);
  return near * near * 0.5 + x;
}

/// `exp(x) - 1` below zero, and x above. The exponential sees no large x, so that the branch not
/// taken, and so the gradient, stays finite.
constexpr Var unit_elu(Var x) {
  const Var is_near = x > series_start(x.dtype());
  const Var near = exp_series(x);
  return where(is_near, near, exp(min(x, 0)) - 1);
}

/// `log(1 + x)`. What the sum rounds away is added back, as the slope there is about 1.
constexpr Var log_one_plus(Var x) {
  const Var total = x + 1;
  const Var lost = x - (total - 1);
  const Var correction = where(x < 1, lost, 0);
  return log(total) + correction;
}

/// `log(sum(exp(shifted)))`, where the largest of `shifted` is 0 and `total` sums. The ones are
/// counted apart, or they would swallow terms that are tiny beside them.
template <class Total> constexpr Var log_sum_of_powers(Var shifted, const Total& total) {
  const Var ones = cast(shifted == 0, shifted.dtype());
  const Var rest = total(exp(shifted) - ones);
  return log_one_plus(rest + (total(ones) - 1));
}

/// x less its mean. Far from zero, the rounding of a float32 mean can be as large as the spread,
/// so the mean of what is left is taken off too.
constexpr Var deviations(Var x, IntSpan axes) {
  const Var rough = x - mean(x, axes, Reduced::keep);
  return x.dtype() == DType::f64 ? rough : rough - mean(rough, axes, Reduced::keep);
}

} // namespace tenon::inline TENON_ABI::detail
