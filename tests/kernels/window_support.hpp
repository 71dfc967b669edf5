// Random windows, and plain loops over them.
#pragma once

#include <tenon/kernels/common/window.hpp>

#include "product_support.hpp"

namespace product_support {

using tenon::detail::SlidingAxis;
using tenon::detail::SlidingWindow;

inline SlidingAxis axis_of(Index input, Index size, Index stride, Index dilation, Index pad,
                           Index after) {
  const Index room = input + pad + after - (size - 1) * dilation - 1;
  return {input, room < 0 ? 0 : room / stride + 1, size, stride, dilation, pad};
}

inline SlidingAxis random_axis(Dice& dice, Index longest) {
  const auto size = dice.pick<Index>({1, 1, 2, 3, 3, 3, 5, 7});
  const auto stride = dice.pick<Index>({1, 1, 2, 2, 3});
  const auto dilation = dice.pick<Index>({1, 1, 1, 2});
  const Index input = dice.between(1, longest);
  if (dice.one_in(3)) return axis_of(input + size, size, stride, dilation, 0, 0);
  const Index pad = dice.between(-1, size);
  return axis_of(input, size, stride, dilation, pad, dice.between(0, size));
}

inline SlidingWindow random_window(Dice& dice) {
  const auto rank = dice.pick<Index>({1, 2, 2, 2, 3});
  return {rank == 3 ? random_axis(dice, 3) : SlidingAxis{},
          rank >= 2 ? random_axis(dice, 7) : SlidingAxis{}, random_axis(dice, rank == 3 ? 6 : 30)};
}

/// Sets one operand's steps, with pixels `pixel` apart, and returns the size of an image.
constexpr Index lay_out(SlidingWindow& window, Index SlidingAxis::* step,
                        Index SlidingAxis::* extent, Index pixel, Index line_gap = 0) {
  window.width.*step = pixel;
  window.height.*step = pixel * window.width.*extent + line_gap;
  window.depth.*step = window.height.*step * window.height.*extent;
  return window.depth.*step * window.depth.*extent;
}

struct Position {
  Index z, y, x;

  Position(const SlidingWindow& window, Index SlidingAxis::* extent, Index flat)
      : z(flat / window.width.*extent / window.height.*extent),
        y(flat / window.width.*extent % window.height.*extent), x(flat % window.width.*extent) {}

  Index offset(const SlidingWindow& window, Index SlidingAxis::* step) const {
    return z * window.depth.*step + y * window.height.*step + x * window.width.*step;
  }
};

/// Calls `body(input offset, tap number)` for each tap of one output that is not padding.
template <class Body>
void for_each_tap(const SlidingWindow& window, Position out, const Body& body) {
  for (Index number = 0; number < window.taps(); ++number) {
    const Position tap(window, &SlidingAxis::size, number);
    bool inside = true;
    const auto along = [&](const SlidingAxis& axis, Index position, Index k) {
      const Index at = position * axis.stride - axis.pad + k * axis.dilation;
      inside = inside && at >= 0 && at < axis.input;
      return at * axis.in_step;
    };
    const Index offset = along(window.depth, out.z, tap.z) + along(window.height, out.y, tap.y) +
                         along(window.width, out.x, tap.x);
    if (inside) body(offset, number);
  }
}

} // namespace product_support
