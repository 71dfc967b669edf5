// Bytes for the tests of integer kernels, and their definitions in plain arithmetic.
#pragma once

#include <algorithm>
#include <cstdint>

#include "window_support.hpp"

namespace integer_support {

using namespace product_support;
using tenon::DType;
using Bytes = std::vector<std::uint8_t>;

inline int lowest(DType type) { return type == DType::i8 ? -128 : 0; }
inline int value_of(std::uint8_t bits, DType type) {
  return type == DType::i8 ? static_cast<std::int8_t>(bits) : bits;
}

template <class T> const T& at(const std::vector<T>& values, Index i) {
  return values.at(static_cast<std::size_t>(i));
}
template <class T> T& at(std::vector<T>& values, Index i) {
  return values.at(static_cast<std::size_t>(i));
}

/// Each spread takes the kernels down another path: the first three overflow any 16-bit sum, and
/// the others do rarely or never.
enum class Spread : std::uint8_t { lowest, highest, extremes, uniform, bell, bell_with_extremes };

inline Spread any_spread(Dice& dice) {
  using enum Spread;
  return dice.pick(
      {lowest, highest, extremes, uniform, bell, bell_with_extremes, bell_with_extremes});
}

inline Bytes random_bytes(Dice& dice, Index count, DType type, Spread spread, int center) {
  const int low = lowest(type);
  const Index width = dice.pick<Index>({12, 40, 64});
  Bytes bytes(static_cast<std::size_t>(count));
  for (std::uint8_t& byte : bytes) {
    Index value = center + dice.between(-width, width);
    value += dice.between(-width, width) / 2;
    if (spread == Spread::extremes || (spread == Spread::bell_with_extremes && dice.one_in(60)))
      value = low + dice.between(0, 1) * 255;
    if (spread == Spread::uniform) value = low + dice.between(0, 255);
    if (spread <= Spread::highest) value = spread == Spread::lowest ? low : low + 255;
    byte = static_cast<std::uint8_t>(std::clamp<Index>(value, low, low + 255));
  }
  return bytes;
}

/// Keeps the compiler from fusing the operations on either side.
inline float rounded_alone(float value) {
  const volatile float stored = value;
  return stored;
}

/// `clamp(saturate(round(x) + zero))`, with NaN saturating to 0.
inline std::uint8_t to_byte(float x, int zero, DType type, const Epilogue& clamp) {
  const double low = lowest(type);
  const double whole =
      std::isnan(x) ? 0 : std::clamp(std::nearbyint(double{x}) + zero, low, low + 255);
  return static_cast<std::uint8_t>(static_cast<int>(activated(clamp, whole)));
}

inline Epilogue byte_clamp(Dice& dice, DType type) {
  return {.activation = dice.pick({Function::none, Function::none, Function::relu, Function::clip}),
          .low = static_cast<double>(lowest(type) + dice.between(0, 100)),
          .high = static_cast<double>(lowest(type) + dice.between(150, 255))};
}

/// A window with outputs, over channels-last pixels that are `pitch` apart. Half are the common
/// 3x3. Returns the size of one image.
inline Index choose_window(Dice& dice, SlidingWindow& window, Index pitch) {
  do window = random_window(dice);
  while (window.outputs() == 0 || window.outputs() * window.taps() > 1000);
  if (dice.one_in(2)) {
    window = {};
    for (SlidingAxis* axis : {&window.height, &window.width}) {
      const Index input = dice.between(1, 9);
      *axis = axis_of(input, 3, dice.between(1, 2), 1, 1, 1);
    }
  }
  return lay_out(window, &SlidingAxis::in_step, &SlidingAxis::input, pitch);
}

/// Calls `body(tap, offset)` for the taps of a pixel, counted through the batch, that are not
/// padding.
template <class Body>
void for_each_batch_tap(const SlidingWindow& window, Index batch_step, Index pixel,
                        const Body& body) {
  for_each_tap(
      window, Position(window, &SlidingAxis::output, pixel % window.outputs()),
      [&](Index offset, Index tap) { body(tap, pixel / window.outputs() * batch_step + offset); });
}

} // namespace integer_support
