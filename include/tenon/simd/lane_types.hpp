// What one lane of a vector holds and can compute. Specs need this too, so it includes no xsimd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <tenon/core/dtype.hpp>
#include <tenon/core/function.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <std::size_t Bytes>
using Word =
    std::conditional_t<Bytes <= 2, std::conditional_t<Bytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>;

/// The bytes that a lane takes while it is computed.
constexpr int working_size(DType type) { return static_cast<int>(size_of(working_type(type))); }

/// Whether `compute` takes `function` of `type`. `MapProgram` expresses the others through these.
constexpr bool is_computable(Function function, DType type) {
  using enum Function;
  if (function == none || function == cast) return false;
  const bool is_bitwise = function == bit_not || (function >= bit_and && function <= bit_xor);
  const bool is_shift = function == shift_left || function == shift_right;
  if (is_floating(type)) return !is_bitwise && !is_shift;
  if (type == DType::boolean) return is_bitwise || function == where;
  return function <= sign || function == relu || (function >= bit_not && function != atan2);
}

/// What a reduction starts from.
template <class T> constexpr T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  constexpr bool has_infinity = Limits::has_infinity && __FINITE_MATH_ONLY__ == 0;
  if (reduction == Reduction::min) return has_infinity ? Limits::infinity() : Limits::max();
  if (reduction == Reduction::max)
    return has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  return static_cast<T>(reduction == Reduction::prod ? 1 : 0);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
