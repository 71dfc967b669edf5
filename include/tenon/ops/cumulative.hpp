// Running products, and running totals of numbers that are given by their logarithms.
#pragma once

#include <cmath>

#include <tenon/ops/cumsum.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Carries `total = next(total, element)` along the axis, in the type `Wide`.
template <class Wide, class Next> void accumulate_along(const Call& call, Wide first, Next next) {
  constexpr Index most_lines = 64; // side by side, so that memory is read in order
  const ArrayView x = call.operands[0];
  const AroundAxis around(x.shape, call.attributes.as<ops::Axis>().axis);
  Wide totals[most_lines];
  for (Index outer = 0; outer < around.outer; ++outer) {
    for (Index start = 0; start < around.inner; start += most_lines) {
      call.check_cancelled();
      const Index lines = lesser(most_lines, around.inner - start);
      for (Index line = 0; line < lines; ++line) totals[line] = first;
      for (Index i = 0; i < around.extent; ++i) {
        const Index at = around.flat(outer, i, start);
        for (Index line = 0; line < lines; ++line) {
          totals[line] = next(totals[line], x.get<Wide>(at + line));
          call.results[0].set(at + line, totals[line]);
        }
      }
    }
  }
}

inline void reference_cumprod(const Call& call) {
  with_wide_type(call.results[0].dtype, [&]<class Wide>(Wide) {
    accumulate_along(call, Wide{1}, [](Wide a, Wide b) { return wrapping_multiply(a, b); });
  });
}

inline void reference_log_cumsum_exp(const Call& call) {
  accumulate_along(call, -std::numeric_limits<double>::infinity(), [](double a, double b) {
    const double gap = a == b ? 0 : std::fabs(a - b); // of equal infinities too
    return max_keeping_nan(a, b) + std::log1p(std::exp(-gap));
  });
}

constexpr void infer_log_cumsum_exp(Inference& in) {
  if (require_floating(in)) infer_cumsum(in);
}

} // namespace detail
namespace ops {

/// Each element is the product of itself and those before it on the axis.
inline constexpr Op cumprod = detail::built_in({.name = "cumprod",
                                                .attributes = fields_of<Axis>,
                                                .infer = detail::infer_cumsum,
                                                .reference = detail::reference_cumprod,
                                                .padding = detail::needs_static_axis});

/// `log(cumsum(exp(x)))`, which neither overflows nor underflows on the way.
inline constexpr Op log_cumsum_exp =
    detail::built_in({.name = "log_cumsum_exp",
                      .attributes = fields_of<Axis>,
                      .infer = detail::infer_log_cumsum_exp,
                      .reference = detail::reference_log_cumsum_exp,
                      .padding = detail::needs_static_axis});

} // namespace ops
} // namespace tenon::inline TENON_ABI
