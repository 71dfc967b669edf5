// Group normalisation, as a layer norm over rows, which has a kernel.
#pragma once

#include <tenon/ops/extents.hpp>
#include <tenon/ops/norm.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// A scale or a bias that changes nothing, for the axes of x from `axis` on.
constexpr Var neutral(Var x, Index axis, double value) {
  const Var element = x.graph().scalar(x.dtype(), value);
  return expand(element, extents_of(x, axis, x.rank()));
}

/// Normalises each group of channels of each sample. The result is [batch, groups, the rest].
constexpr Var group_normalized(Var x, Var groups, float epsilon) {
  const Var rows = reshape_to(x, {extent_of(x, 0), groups, count_of(x, 1, x.rank()) / groups});
  const Var scale = neutral(rows, 2, 1);
  return layer_norm(rows, scale, neutral(rows, 2, 0), {.axis = 2, .epsilon = epsilon});
}

constexpr Var scale_and_shift_channels(Var x, Var scale, Var bias) {
  const Var stretched = x * along_channels(scale, x);
  return stretched + along_channels(bias, x);
}

} // namespace detail

/// Brings each group of channels of each sample to mean 0 and variance 1. x is [batch, channels,
/// ...], and the others have one value for each channel: `group_norm<8>(x, scale, bias)`.
constexpr Var group_norm(Var x, Var scale, Var bias, Index groups, float epsilon = 1e-5F) {
  using namespace detail;
  const auto check = [&](bool condition, std::string_view fault) {
    return check_that(condition, "group_norm", fault, {x, scale, bias});
  };
  if (!check(x.rank() >= 2, "needs [batch, channels, ...]") ||
      !check(is_floating(x.dtype()), "needs floating-point elements") ||
      !check(scale.dtype() == x.dtype() && bias.dtype() == x.dtype(), "element types differ") ||
      !check(groups > 0 && (is_symbolic(x.extent(1)) || x.extent(1) % groups == 0),
             "groups do not divide channels"))
    return x;
  const Vec<Var> wide = all_at_least_single({x, scale, bias});
  const Var rows = group_normalized(wide[0], x.graph().integers({groups}), epsilon);
  return cast(scale_and_shift_channels(reshape(rows, shape_of(x)), wide[1], wide[2]), x.dtype());
}
TENON_TYPED(group_norm, (Index Groups, float Epsilon = 1e-5F), Groups, Epsilon)

} // namespace tenon::inline TENON_ABI
