// Reading a tensor between its elements.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// One of the elements that make up a value read at a real position.
struct Tap {
  Var index;
  Var weight;
};

/// How much an element at some distance counts.
struct Filter {
  bool is_cubic = false;
  double cubic_coefficient = -0.75;

  Index radius() const { return is_cubic ? 2 : 1; }

  /// For a distance from `whole` to one more. The factors make whole distances give exact zeros.
  Var piece(Index whole, Var distance) const {
    const double a = cubic_coefficient;
    if (!is_cubic) return 1 - distance;
    if (whole == 0) return ((distance * (a + 2) - 1) * distance - 1) * (distance - 1);
    const Var rest = distance - 2;
    return rest * rest * (distance - 1) * a;
  }

  Var operator()(Var offset) const {
    const Var distance = abs(offset);
    Var weight = offset.graph().scalar(offset.dtype(), 0);
    for (Index whole = radius() - 1; whole >= 0; --whole)
      weight = where(distance < whole + 1, piece(whole, distance), weight);
    return weight;
  }
};

/// No tensor reaches this far, and an int64 holds it.
inline constexpr double farthest_position = 0x1p40;

inline Var within_reach(Var position) {
  return clip(position, -farthest_position, farthest_position);
}

/// Positions too far out to be indices are moved in, but stay outside any tensor, as NaN does.
inline Var as_index(Var whole) {
  return cast(where(whole > -farthest_position, min(whole, farthest_position), -farthest_position),
              DType::i64);
}

/// Each tap keeps one piece of the filter, so on an element the slope is that towards the next.
inline Vec<Tap> taps_around(Var position, const Filter& filter) {
  position = within_reach(position);
  const Var below = floor(position);
  const Var fraction = position - below;
  Vec<Tap> taps;
  for (Index offset = 1 - filter.radius(); offset <= filter.radius(); ++offset)
    taps.push_back({as_index(below) + offset, offset > 0
                                                  ? filter.piece(offset - 1, offset - fraction)
                                                  : filter.piece(-offset, fraction - offset)});
  return taps;
}

/// In a type that holds x's elements, and their weighted sums.
inline Var interpolable(Var x) { return size_of(x.dtype()) > 2 ? as_real(x) : widened(x); }

/// Moves a tap outside the axis to the nearest edge.
inline Tap at_border(const Tap& tap, Var extent) {
  return {clip(tap.index, 0, extent - 1), tap.weight};
}

/// Makes a tap outside the axis count for nothing.
inline Tap zero_outside(const Tap& tap, Var extent) {
  const Var inside = at_border(tap, extent).index;
  return {inside, where(inside == tap.index, tap.weight, 0)};
}

/// Reads all the channels of x at many positions, given as taps for each spatial axis and as the
/// `sample` of the batch. These broadcast together, and the result has one more axis, the channels.
/// `combine` joins the weighted elements.
inline Var interpolate(Var x, Var sample, Span<Vec<Tap>> axes, const Op& combine = ops::add) {
  constexpr Index max_corners = 1024;
  Vec<Tap> corners{{sample, {}}};
  for (Index axis = 0; axis < axes.size(); ++axis) {
    Vec<Tap> extended;
    for (const Tap& corner : corners)
      for (const Tap& tap : axes[axis])
        extended.push_back({corner.index * extent_of(x, 2 + axis) + tap.index,
                            axis == 0 ? tap.weight : corner.weight * tap.weight});
    if (extended.size() > max_corners)
      fail(ErrorKind::unsupported, "there are too many spatial axes to interpolate");
    corners = extended;
  }
  const Var pixel_count = extent_of(x, 0) * count_of(x, 2, x.rank());
  // Flattening puts each pixel's channels side by side in memory, where they are quick to read.
  const Var pixels = as_vector(move_axis(x, 1, -1));
  // Zero times infinity is NaN, so a corner that counts for nothing reads a copy that is finite.
  const Var finite = where(abs(pixels) < infinity, pixels, 0);
  const Var table = reshape_to(concat({pixels, finite}, 0), {pixel_count * 2, extent_of(x, 1)});
  Var total;
  for (const Tap& corner : corners) {
    const Var weight = cast(corner.weight, x.dtype());
    const Var read = gather(table, where(weight == 0, corner.index + pixel_count, corner.index));
    const Var term = read * unsqueeze(weight, {-1});
    total = total.has_value() ? x.graph().add(combine, {total, term}) : term;
  }
  return total;
}

} // namespace tenon::inline TENON_ABI::detail::importer
