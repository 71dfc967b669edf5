// The elementwise functions and reductions, named once for the IR and for the kernels.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

// clang-format off
/// The functions of one real number, each with its definition for a double `a`. A row makes the
/// enumerator, the operator, its typed and `Var` forms and its reference loop; its vector form goes
/// in simd/functions.hpp.
#define TENON_REAL_FUNCTIONS(ROW)                                                                  \
  ROW(sqrt, std::sqrt(a))                                                                          \
  ROW(exp, std::exp(a))                                                                            \
  ROW(log, std::log(a))                                                                            \
  ROW(expm1, std::expm1(a))                                                                        \
  ROW(log1p, std::log1p(a))                                                                        \
  ROW(sin, std::sin(a))                                                                            \
  ROW(cos, std::cos(a))                                                                            \
  ROW(tan, std::tan(a))                                                                            \
  ROW(asin, std::asin(a))                                                                          \
  ROW(acos, std::acos(a))                                                                          \
  ROW(atan, std::atan(a))                                                                          \
  ROW(sinh, std::sinh(a))                                                                          \
  ROW(cosh, std::cosh(a))                                                                          \
  ROW(tanh, std::tanh(a))                                                                          \
  ROW(asinh, std::asinh(a))                                                                        \
  ROW(acosh, std::acosh(a))                                                                        \
  ROW(atanh, std::atanh(a))                                                                        \
  ROW(erf, std::erf(a))                                                                            \
  ROW(relu, a < 0 ? 0 : a)                                                                         \
  ROW(sigmoid, logistic(a))                                                                        \
  ROW(softplus, (a < 0 ? 0 : a) + std::log1p(std::exp(-std::fabs(a))))                             \
  ROW(silu, a * logistic(a))                                                                       \
  ROW(gelu, a * std::erfc(-a / sqrt2) / 2)                                                         \
  ROW(gelu_tanh, a * logistic(2 * sqrt2 * inv_sqrtpi * (a + 0.044715 * a * a * a)))                \
  ROW(hard_swish, a * clamped(a / 6 + 0.5, 0.0, 1.0))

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
#define TENON_ENUMERATOR(NAME, FORMULA) NAME,
  TENON_REAL_FUNCTIONS(TENON_ENUMERATOR)
#undef TENON_ENUMERATOR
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
  atan2, ///< the angle of the point (second, first), from -pi to pi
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
// clang-format on

constexpr int arity_of(Function function) {
  return function >= Function::where ? 3 : function >= Function::add ? 2 : 1;
}

constexpr bool is_between(Function function, Function first, Function last) {
  return function >= first && function <= last;
}

/// Whether it is one of `TENON_REAL_FUNCTIONS`.
constexpr bool is_real_function(Function function) {
  return function > Function::round && function < Function::is_nan;
}
constexpr bool gives_bool(Function function) {
  return is_between(function, Function::is_nan, Function::is_inf) ||
         is_between(function, Function::equal, Function::less_equal);
}

/// Over nothing these give 0, NaN, 1, the type's highest value and its lowest. NaN propagates.
enum class Reduction : std::uint8_t { sum, mean, prod, min, max };

} // namespace tenon::inline TENON_ABI::detail
