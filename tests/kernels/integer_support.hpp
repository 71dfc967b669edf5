// Bytes for the tests of integer kernels, and their definitions in plain arithmetic.
#pragma once

#include <cstdint>

#include <tenon/kernels/common/window.hpp>

#include "product_support.hpp"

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

/// A window over channels-last pixels that are `pitch` apart. Returns the size of one image.
inline Index random_window(Dice& dice, tenon::detail::SlidingWindow& window, Index pitch) {
  const Index axes = dice.pick<Index>({1, 2, 2, 2, 3});
  const bool is_common = dice.one_in(2);
  Index done = 0;
  for (tenon::detail::SlidingAxis* axis : {&window.width, &window.height, &window.depth}) {
    if (done++ == axes) break;
    axis->size = is_common ? 3 : dice.between(1, 4);
    axis->stride = is_common ? 1 : dice.between(1, 3);
    axis->dilation = is_common ? 1 : dice.between(1, 2);
    axis->pad = dice.between(0, 2);
    axis->output = dice.between(1, axes == 3 ? 3 : 9);
    axis->input = std::max<Index>(axis->reach(axis->output) - axis->pad - dice.between(-1, 2), 1);
    axis->in_step = pitch;
    pitch *= axis->input;
  }
  return pitch;
}

/// Calls `body(tap, offset)` for the taps of output pixel `pixel` that are not padding.
template <class Body>
void for_each_tap(const tenon::detail::SlidingWindow& window, Index batch_step, Index pixel,
                  const Body& body) {
  for (Index tap = 0; tap < window.taps(); ++tap) {
    Index offset = pixel / window.outputs() * batch_step;
    Index place = pixel;
    Index rest = tap;
    bool is_inside = true;
    for (const auto& axis : {window.width, window.height, window.depth}) {
      const Index input =
          place % axis.output * axis.stride - axis.pad + rest % axis.size * axis.dilation;
      is_inside = is_inside && input >= 0 && input < axis.input;
      offset += input * axis.in_step;
      place /= axis.output;
      rest /= axis.size;
    }
    if (is_inside) body(tap, offset);
  }
}

} // namespace integer_support
