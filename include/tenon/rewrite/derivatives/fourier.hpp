// Derivatives of Fourier transforms. The transpose of each is its inverse, but for factors.
#pragma once

#include <tenon/ops/fft.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The length divided by `mirror_count`, for each bin of a one-sided `spectrum`, as a column.
constexpr Var bin_factors(Var spectrum, Var length) {
  const Var bins = unsqueeze(range(extent_of(spectrum, -2)), {1});
  const Var factor = cast(length, spectrum.dtype());
  return where(bins * 2 % max(length, 1) == 0, factor, factor / 2);
}

constexpr Var through_fft(Match& m) {
  return rounded_once(m[dy], [](Var wide) {
    const Var length = cast(extent_of(wide, -2), wide.dtype());
    return ifft(wide) * length;
  });
}

constexpr Var through_ifft(Match& m) {
  return rounded_once(m[dy], [](Var wide) {
    const Var length = cast(extent_of(wide, -2), wide.dtype());
    return fft(wide) / length;
  });
}

constexpr Var through_rfft(Match& m) {
  const Var length = extent_of(m[x], -1);
  return rounded_once(m[dy],
                      [&](Var wide) { return irfft(wide * bin_factors(wide, length), length); });
}

constexpr Var through_irfft(Match& m) {
  return rounded_once(m[dy], [](Var wide) {
    const Var spectrum = rfft(wide);
    return spectrum / bin_factors(spectrum, max(extent_of(wide, -1), 1));
  });
}

// clang-format off
template <class = void>
inline constexpr auto fourier = rule_set(
    rule("fft", node(ops::fft, x), through_fft),
    rule("ifft", node(ops::ifft, x), through_ifft),
    rule("rfft", node(ops::rfft, x), through_rfft),
    rule("irfft", node(ops::irfft, x, any), through_irfft));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
