// Reductions that are composed from others. They have the forms of `sum`.
#pragma once

#include <tenon/ops/extents.hpp>
#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// `over(op, x)` applies a reduction, and keeps its axes.
template <class Over> constexpr Var log_sum_exp_over(Var x, const Over& over) {
  const Var largest = over(ops::reduce_max, x);
  const Var shift = where(is_inf(largest), 0, largest);
  const auto total = [&](Var terms) { return over(ops::reduce_sum, terms); };
  return log_sum_of_powers(x - shift, total) + shift;
}

/// `formula(x, axes)` gives the result with its axes kept.
constexpr Var reduce_reals(std::string_view name, Var x, Ints axes, Reduced reduced,
                           Var (*formula)(Var, IntSpan)) {
  if (!check_axes(name, x, axes, x.rank()) ||
      !check_that(is_floating(x.dtype()), name, "needs floating-point elements", {x}))
    return x;
  const Var kept = cast(formula(at_least_single(x), axes), x.dtype());
  return reduced == Reduced::keep ? kept : squeeze(kept, axes);
}

constexpr Var variance_over(Var x, IntSpan axes) {
  const Var deviation = deviations(x, axes);
  return mean(deviation * deviation, axes, Reduced::keep);
}

} // namespace detail

/// The square root of the sum of squares: `norm(x)`, or `norm<-1>(points)` for each row's length.
constexpr Var norm(Var x, IntSpan axes, Reduced reduced = Reduced::drop) {
  return detail::reduce_reals("norm", x, axes, reduced, [](Var real, IntSpan over) {
    return sqrt(sum(real * real, over, Reduced::keep));
  });
}
TENON_REDUCTION_FORMS(norm)

/// The mean squared deviation from the mean, which is NumPy's variance: `var<0>(samples)`.
constexpr Var var(Var x, IntSpan axes, Reduced reduced = Reduced::drop) {
  return detail::reduce_reals("var", x, axes, reduced, detail::variance_over);
}
TENON_REDUCTION_FORMS(var)

/// PyTorch's variance, which divides by one less than the count: `sample_var<0>(samples)`.
constexpr Var sample_var(Var x, IntSpan axes, Reduced reduced = Reduced::drop) {
  return detail::reduce_reals("sample_var", x, axes, reduced, [](Var real, IntSpan over) {
    const Var count = cast(reshape(detail::extent_product(real, over), IntSpan()), real.dtype());
    const Var variance = detail::variance_over(real, over);
    return variance * (count / (count - 1));
  });
}
TENON_REDUCTION_FORMS(sample_var)

/// `log(sum(exp(x)))`, without overflow: `logsumexp<-1>(scores)`.
constexpr Var logsumexp(Var x, IntSpan axes, Reduced reduced = Reduced::drop) {
  return detail::reduce_reals("logsumexp", x, axes, reduced, [](Var real, IntSpan over) {
    return detail::log_sum_exp_over(real, [&](const Op& op, Var terms) {
      return detail::reduce(op, terms, over, Reduced::keep);
    });
  });
}
TENON_REDUCTION_FORMS(logsumexp)

} // namespace tenon::inline TENON_ABI
