// Reading a tensor between its elements.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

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

  Var operator()(Var distance) const {
    const Var d = abs(distance);
    if (!is_cubic) return max(1 - d, 0);
    const double a = cubic_coefficient;
    const Var near = (d * (a + 2) - (a + 3)) * d * d + 1;
    const Var far = (((d - 5) * d + 8) * d - 4) * a;
    return where(d <= 1, near, where(d < 2, far, 0));
  }
};

/// Positions too far out to be indices are moved in, but stay outside any tensor.
inline Var as_index(Var whole) { return cast(clip(whole, -0x1p40, 0x1p40), DType::i64); }

inline Vec<Tap> taps_around(Var position, const Filter& filter) {
  const Var below = floor(position);
  const Var fraction = position - below;
  Vec<Tap> taps;
  for (Index offset = 1 - filter.radius(); offset <= filter.radius(); ++offset)
    taps.push_back({as_index(below) + offset, filter(fraction - offset)});
  return taps;
}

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
    if (extended.size() > max_corners) fail("there are too many spatial axes to interpolate");
    corners = extended;
  }
  const Var pixel_count = extent_of(x, 0) * count_of(x, 2, x.rank());
  const Var pixels = reshape_to(move_axis(x, 1, -1), {pixel_count, extent_of(x, 1)});
  Var total;
  for (const Tap& corner : corners) {
    const Var read = gather(pixels, corner.index);
    const Var term = read * unsqueeze(cast(corner.weight, x.dtype()), {-1});
    total = total.has_value() ? x.graph().add(combine, {total, term}) : term;
  }
  return total;
}

} // namespace tenon::inline TENON_ISA::detail::importer
