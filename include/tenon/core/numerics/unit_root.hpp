// The roots of unity, of which Fourier transforms are made.
#pragma once

#include <cmath>
#include <numbers>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

struct UnitRoot {
  double real = 1;
  double imaginary = 0;

  constexpr UnitRoot operator*(UnitRoot other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

/// `exp(-2 pi i * steps / length)`. Quarter turns are taken off as integers, and so are exact.
inline UnitRoot unit_root(Index steps, Index length) {
  steps = (steps % length + length) % length;
  const Index quarters = (4 * steps + length / 2) / length;
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * steps - quarters * length) /
                       static_cast<double>(length);
  UnitRoot root{std::cos(angle), -std::sin(angle)};
  for (Index turn = 0; turn < quarters; ++turn) root = {root.imaginary, -root.real};
  return root;
}

/// How many frequencies one of the one-sided spectrum of a real signal stands for: itself and its
/// mirror image, unless those are the same.
constexpr double mirror_count(Index frequency, Index length) {
  return 2 * frequency % length == 0 ? 1 : 2;
}

} // namespace tenon::inline TENON_ABI::detail
