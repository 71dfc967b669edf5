// Signed and unsigned bytes in one code: flipping the top bit turns either into the other, 128
// higher or lower, and a zero point that is flipped too leaves every difference as it was.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/simd/bytes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int top_bit = 0x80;

/// What to xor bytes of `type` with to make them signed, or unsigned.
constexpr std::uint8_t flip_to(bool is_signed, DType type) {
  return (type == DType::i8) == is_signed ? 0 : top_bit;
}

constexpr int value_of_byte(int bits, bool is_signed) {
  return is_signed ? static_cast<std::int8_t>(bits) : static_cast<std::uint8_t>(bits);
}

/// `clamp(saturate(round(x) + zero))`, with ties to even. NaN saturates to 0.
template <class Floats = simd::Batch<float>> class ByteRounding {
public:
  TENON_INLINE ByteRounding(DType type, std::uint8_t zero, const Epilogue& clamp)
      : nan_(static_cast<float>(-value_of_byte(zero, type == DType::i8))),
        zero_(simd::repeated<simd::Shorts>(zero ^ flip_to(false, type))),
        flip_(simd::repeated<simd::Bytes>(flip_to(false, type))),
        low_(bound(clamp.clamps() ? lower_bound(clamp) : -top_bit, type)),
        high_(bound(clamp.activation == Function::clip ? clamp.high : 2 * top_bit, type)),
        is_plain_(type == DType::u8 && !clamp.clamps() && simd::rounds_nan_to_zero) {}

  TENON_INLINE simd::Bytes operator()(Floats (&x)[4]) const {
    if (is_plain_) return simd::round_to_bytes(x, zero_);
    TENON_UNROLLED
    for (Floats& part : x) part = simd::select(part == part, part, nan_);
    return simd::clamp_lanes(simd::round_to_bytes(x, zero_), low_, high_) ^ flip_;
  }

private:
  static constexpr double lower_bound(const Epilogue& clamp) {
    return clamp.activation == Function::relu ? 0 : clamp.low;
  }

  TENON_INLINE static simd::Bytes bound(double value, DType type) {
    return simd::repeated<simd::Bytes>(clamped(value + flip_to(false, type), 0.0, 255.0));
  }

  Floats nan_;
  simd::Shorts zero_;
  simd::Bytes flip_;
  simd::Bytes low_;
  simd::Bytes high_;
  bool is_plain_; ///< saturating does all the rest
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
