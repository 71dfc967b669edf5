// Random masks, made by hashing each element's position with a counter. They are ordinary integer
// arithmetic, so every back end and every runtime that opens the saved graph draws the same.
#pragma once

#include <tenon/ops/positions.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Mixes 32 bits so that each one decides about half of the result's.
constexpr Var scrambled(Var bits) {
  bits = (bits ^ shift_right(bits, 16)) * 0x85EBCA6BU;
  bits = (bits ^ shift_right(bits, 13)) * 0xC2B2AE35U;
  return bits ^ shift_right(bits, 16);
}

/// A bool for each element of x, false with the probability `rate`.
constexpr Var random_mask(Var x, Var rate, Var state, Hash layer) {
  const Var counter = scrambled(cast(squeeze(state, {0}), DType::u32));
  const Var key = scrambled(counter ^ static_cast<std::uint32_t>(layer >> 16U));
  const Var bits = scrambled(scrambled(cast(positions_of(x), DType::u32)) ^ key);
  const Var draw = cast(shift_right(bits, 8), DType::f32);
  return draw >= cast(rate, DType::f32) * (1 << 24);
}

} // namespace tenon::inline TENON_ABI::detail
