// The elementwise functions and reductions, named once for the IR and for the kernels.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

enum class Function : std::uint8_t {
  none,
  // One operand.
  cast,
  neg,
  abs,
  sign,
  floor,
  ceil,
  round, ///< ties to even
  sqrt,
  exp,
  log,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  relu,
  sigmoid,
  softplus,
  silu,
  gelu,
  gelu_tanh,
  hard_swish,
  is_nan,
  is_inf,
  bit_not, ///< logical on bool, as are the other bit functions
  // Two operands.
  add,
  sub,
  mul,
  div,  ///< integers round toward zero
  mod,  ///< the result has the divisor's sign
  fmod, ///< the result has the dividend's sign
  pow,
  min,
  max, ///< NaN if either operand is
  equal,
  less,
  less_equal,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right, ///< shifting by the width or more shifts everything out
  // Three operands.
  where, ///< condition, then, otherwise
  clip,  ///< value, low, high: min(max(value, low), high)
};

constexpr int arity_of(Function function) {
  return function >= Function::where ? 3 : function >= Function::add ? 2 : 1;
}

constexpr bool is_between(Function function, Function first, Function last) {
  return function >= first && function <= last;
}

constexpr bool gives_bool(Function function) {
  return is_between(function, Function::is_nan, Function::is_inf) ||
         is_between(function, Function::equal, Function::less_equal);
}

/// Over nothing these give 0, NaN, 1, the type's highest value and its lowest. NaN propagates.
enum class Reduction : std::uint8_t { sum, mean, prod, min, max };

} // namespace tenon::inline TENON_ABI::detail
