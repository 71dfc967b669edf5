// The two 16-bit floating-point formats. They are storage types: arithmetic happens in float.
#pragma once

#include <bit>
#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI {

/// IEEE 754 binary16. Conversion rounds to nearest, ties to even. `float(Float16(2049))` is 2048.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  constexpr explicit Float16(float value) : bits(narrow(value)) {}

  constexpr explicit operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16U;
    const std::uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13U));
    if (magnitude >= 0x0400U) return std::bit_cast<float>(sign | ((magnitude << 13U) + rebias));
    const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(subnormal));
  }

private:
  static constexpr std::uint32_t rebias = (127U - 15U) << 23U;

  static constexpr std::uint32_t shift_to_nearest_even(std::uint32_t value, std::uint32_t shift) {
    return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1U)) >> shift;
  }

  static constexpr std::uint16_t narrow(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7FFFFFFFU;
    const std::uint32_t exponent = magnitude >> 23U;
    std::uint32_t result = 0;
    if (magnitude > 0x7F800000U) {
      result = 0x7E00U | ((magnitude >> 13U) & 0x3FFU);
    } else if (exponent >= 127 + 16) {
      result = 0x7C00U;
    } else if (exponent >= 127 - 14) {
      result = shift_to_nearest_even(magnitude - rebias, 13);
    } else if (exponent >= 127 - 25) {
      result = shift_to_nearest_even((magnitude & 0x7FFFFFU) | 0x800000U, 126 - exponent);
    }
    return static_cast<std::uint16_t>(((wide >> 16U) & 0x8000U) | result);
  }
};

/// The upper half of a float. Conversion rounds to nearest, ties to even. `float(BFloat16(257))` is
/// 256.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(narrow(value)) {}

  constexpr explicit operator float() const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U);
  }

private:
  static constexpr std::uint16_t narrow(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    const std::uint32_t rounded = is_nan ? wide | 0x400000U : wide + 0x7FFFU + ((wide >> 16U) & 1U);
    return static_cast<std::uint16_t>(rounded >> 16U);
  }
};

} // namespace tenon::inline TENON_ABI
