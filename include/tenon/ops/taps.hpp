// Reading a tensor between its elements: which ones to read, and how much each counts.
#pragma once

#include <tenon/ops/operators.hpp>

namespace tenon::inline TENON_ABI::detail::resampling {

/// One of the elements that make up a value read at a real position.
struct Tap {
  Var index;
  Var weight;
};

/// How much an element at some distance counts.
struct Filter {
  bool is_cubic = false;
  double cubic_coefficient = -0.75;

  constexpr Index radius() const { return is_cubic ? 2 : 1; }

  /// For a distance from `whole` to one more. The factors make whole distances give exact zeros.
  constexpr Var piece(Index whole, Var distance) const {
    const double a = cubic_coefficient;
    if (!is_cubic) return 1 - distance;
    if (whole == 0) return ((distance * (a + 2) - 1) * distance - 1) * (distance - 1);
    const Var rest = distance - 2;
    return rest * rest * (distance - 1) * a;
  }

  constexpr Var operator()(Var offset) const {
    const Var distance = abs(offset);
    Var weight = offset.graph().scalar(offset.dtype(), 0);
    for (Index whole = radius() - 1; whole >= 0; --whole)
      weight = where(distance < whole + 1, piece(whole, distance), weight);
    return weight;
  }
};

/// No tensor reaches this far, and an int64 holds it.
inline constexpr double farthest_position = 0x1p40;

constexpr Var within_reach(Var position) {
  return clip(position, -farthest_position, farthest_position);
}

/// Positions too far out to be indices are moved in, but stay outside any tensor, as NaN does.
constexpr Var as_index(Var whole) {
  return cast(where(whole > -farthest_position, min(whole, farthest_position), -farthest_position),
              DType::i64);
}

/// Each tap keeps one piece of the filter, so on an element the slope is that towards the next.
constexpr Vec<Tap> taps_around(Var position, const Filter& filter) {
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

/// Moves a tap outside the axis to the nearest edge.
constexpr Tap at_border(const Tap& tap, Var extent) {
  return {clip(tap.index, 0, extent - 1), tap.weight};
}

/// Makes a tap outside the axis count for nothing.
constexpr Tap zero_outside(const Tap& tap, Var extent) {
  const Var inside = at_border(tap, extent).index;
  return {inside, where(inside == tap.index, tap.weight, 0)};
}

} // namespace tenon::inline TENON_ABI::detail::resampling
