// Resizing, one axis at a time. Those that shrink come first, so that no value on the way is larger
// than both the input and the result.
#pragma once

#include <tenon/ops/arrange.hpp>
#include <tenon/ops/taps.hpp>
#include <tenon/ops/weighted_gather.hpp>
#include <tenon/ops/window.hpp>

namespace tenon::inline TENON_ABI {

namespace detail::resampling {

struct ResizeRule {
  std::string_view mode;
  std::string_view transform = "asymmetric";
  std::string_view rounding = "legacy"; ///< down when enlarging, and up when shrinking
  Filter filter = {};
  bool antialias = false;
  bool excludes_outside = false;
  double extrapolation = 0;

  constexpr bool crops() const { return transform == "tf_crop_and_resize"; }
};

/// A quotient of doubles that is kept apart. Positions then take one division of exact numbers,
/// which cannot move them off a tie or onto one.
struct Scale {
  Var over;
  Var under;

  constexpr Var value() const { return over / under; }
};

/// Each `Var` is a list of one element.
struct ResizedAxis {
  Index axis = 0;
  Var length;
  Scale scale;
  bool has_rounded_scale = false; ///< whether the file gives it, as a float32
  Var crop_start = {};
  Var crop_end = {};
};

/// A distance in the output as one in the input.
constexpr Var unscaled(const ResizeRule& options, const ResizedAxis& to, Var distance) {
  const Var quotient = distance * to.scale.under / to.scale.over;
  if (!to.has_rounded_scale || options.mode != "nearest") return quotient;
  // A scale such as 0.6 is not a float32, and meets its ties only if the quotient is rounded as
  // well. Far along an axis, that would make ties where there are none.
  constexpr double farthest_rounded = 0x1p16;
  return where(abs(quotient) < farthest_rounded, cast(cast(quotient, DType::f32), DType::f64),
               quotient);
}

/// Where in the input each element of the output lies, in double precision.
constexpr Var source_positions(const ResizeRule& options, const ResizedAxis& to, Var extent) {
  const Var at = cast(range(to.length), DType::f64);
  const Var last = cast(extent - 1, DType::f64);
  const Var after = cast(to.length, DType::f64);
  const Var gaps = max(after - 1, 1);
  if (options.transform == "asymmetric") return unscaled(options, to, at);
  if (options.transform == "align_corners") return at * last / gaps;
  if (options.transform == "tf_half_pixel_for_nn") return unscaled(options, to, at + 0.5);
  if (options.transform == "half_pixel_symmetric")
    return unscaled(options, to, at - (after - 1) / 2) + last / 2;
  if (options.crops()) {
    const Var passed = where(after > 1, at, 0.5);
    return (to.crop_start * (gaps - passed) + to.crop_end * passed) * last / gaps;
  }
  const Var centred = unscaled(options, to, at + 0.5) - 0.5;
  return options.transform == "pytorch_half_pixel" ? where(after > 1, centred, 0) : centred;
}

constexpr Var nearest_whole(std::string_view rounding, Var position, Var scale) {
  if (rounding == "floor") return floor(position);
  if (rounding == "ceil") return ceil(position);
  if (rounding == "round_prefer_floor") return ceil(position - 0.5);
  if (rounding == "round_prefer_ceil") return floor(position + 0.5);
  return where(scale < 1, ceil(position), floor(position));
}

constexpr Var clamped_index(Var whole, Var extent) { return clip(as_index(whole), 0, extent - 1); }

constexpr Tap moved_inside(const ResizeRule& options, const Tap& tap, Var extent) {
  return options.excludes_outside ? zero_outside(tap, extent) : at_border(tap, extent);
}

/// From taps as [taps, results] to their shares of each result. A tap that counts for nothing would
/// still spread a NaN, or turn an infinity into one. It reads the nearest element instead, with a
/// weight that vanishes beside the one which that element has already.
constexpr Tap normalized(const ResizeRule& options, const Tap& given, Var position, Var extent) {
  constexpr double negligible = 0x1p-60;
  const Tap taps = moved_inside(options, given, extent);
  const Var total = sum(taps.weight, {0});
  const Var is_idle = taps.weight == 0;
  return {where(is_idle, clamped_index(round(position), extent), taps.index),
          where(is_idle, negligible, taps.weight / where(total == 0, 1, total))};
}

constexpr Tap plain_taps(const ResizeRule& options, Var position) {
  Vec<Var> indices;
  Vec<Var> weights;
  for (const Tap& tap : taps_around(position, options.filter)) {
    indices.push_back(tap.index);
    weights.push_back(tap.weight);
  }
  return {stack(indices, 0), stack(weights, 0)};
}

enum class Resizing : std::uint8_t { shrinks, grows, unknown };

struct ResizePass {
  Index axis = 0;
  Tap taps; ///< [taps, results], or else one index for each result and no weights
  Resizing growth = Resizing::unknown;

  constexpr Var operator()(Var x) const {
    if (!taps.weight.has_value()) return gather(x, taps.index, axis);
    return weighted_gather(x, taps.index, taps.weight, axis);
  }
};

/// Whole rows are cheaper to pick than single elements, so the last axis has its turn while the
/// tensor is smallest.
constexpr Var in_best_order(Var x, Span<ResizePass> passes) {
  for (const ResizePass& pass : passes)
    if (pass.growth == Resizing::shrinks) x = pass(x);
  for (Index i = passes.size() - 1; i >= 0; --i)
    if (passes[i].growth != Resizing::shrinks) x = passes[i](x);
  return x;
}

} // namespace detail::resampling

/// How `resize` finds a value between elements.
enum class Interpolation : std::uint8_t { nearest, linear, cubic };

/// Give either `size` or `scale`.
struct ResizeOptions {
  PerAxis size = {};
  PerAxis scale = {}; ///< whole factors
  Interpolation mode = Interpolation::nearest;
  bool aligns_corners = false; ///< unless the mode is `nearest`
};

/// PyTorch's `interpolate`, for x [batch, channels, space...]: `resize<{.scale = 2}>(image)`, or
/// `resize<{.size = {48, 64}, .mode = Interpolation::linear}>(image)`.
constexpr Var resize(Var x, const ResizeOptions& options) {
  using namespace detail;
  using namespace resampling;
  const Index axes = x.rank() - 2;
  const bool is_scaled = options.scale.count != 0;
  const bool is_nearest = options.mode == Interpolation::nearest;
  const Ints amounts = (is_scaled ? options.scale : options.size).spread(axes, axes);
  const auto check = [&](bool condition, std::string_view fault) {
    return check_that(condition, "resize", fault, {x});
  };
  if (!check(axes >= 1, "needs [batch, channels, ...]") ||
      !check(is_scaled != (options.size.count != 0), "needs either size or scale") ||
      !check(amounts.size() == axes && are_within(amounts, 1), "needs a positive size an axis") ||
      !check(is_nearest || is_floating(x.dtype()), "needs floating-point elements"))
    return x;

  const ResizeRule rule{.mode = is_nearest ? "nearest" : "linear",
                        .transform = is_nearest               ? "asymmetric"
                                     : options.aligns_corners ? "align_corners"
                                                              : "half_pixel",
                        .filter = {options.mode == Interpolation::cubic}};
  const Var wide = is_nearest ? x : at_least_single(x);
  Vec<ResizePass> passes;
  for (Index axis = 2; axis < x.rank(); ++axis) {
    const Var extent = extent_of(x, axis);
    const Var length =
        is_scaled ? extent * amounts[axis - 2] : x.graph().integers({amounts[axis - 2]});
    const Var position = source_positions(
        rule, {axis, length, {cast(length, DType::f64), cast(extent, DType::f64)}}, extent);
    Tap taps;
    if (is_nearest) {
      taps.index = clamped_index(floor(position), extent);
    } else {
      taps = normalized(rule, plain_taps(rule, position), position, extent);
      taps.weight = cast(taps.weight, wide.dtype());
    }
    const bool shrinks = !is_scaled && amounts[axis - 2] < x.extent(axis);
    passes.push_back({axis, taps, shrinks ? Resizing::shrinks : Resizing::grows});
  }
  return cast(in_best_order(wide, passes), x.dtype());
}
TENON_TYPED(resize, (ResizeOptions Options), Options)

} // namespace tenon::inline TENON_ABI
