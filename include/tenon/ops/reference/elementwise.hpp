// What each elementwise function means, one element at a time.
#pragma once

#include <cmath>
#include <numbers>

#include <tenon/ir/op.hpp>
#include <tenon/ops/loops.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class Wide> constexpr bool is_negative(Wide value) {
  return std::is_signed_v<Wide> && static_cast<Index>(value) < 0;
}
template <class Wide> constexpr Wide wrapping_negate(Wide value) {
  return wrapping_multiply(value, static_cast<Wide>(-1));
}

template <class Wide> constexpr Wide integer_quotient(Wide a, Wide b) {
  if (b == 0) fail(ErrorKind::bad_input, "integer division by zero");
  return is_negative(b) && b == static_cast<Wide>(-1) ? wrapping_negate(a) : a / b;
}

template <class Wide> constexpr Wide integer_rest(Wide a, Wide b) {
  return wrapping_add(a, wrapping_negate(wrapping_multiply(integer_quotient(a, b), b)));
}

/// A negative exponent gives the reciprocal rounded toward zero.
template <class Wide> constexpr Wide integer_power(Wide base, Wide exponent) {
  if (is_negative(exponent) && base != 1 && base != static_cast<Wide>(-1))
    return integer_quotient<Wide>(0, base);
  Wide power = 1;
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) power = wrapping_multiply(power, base);
    base = wrapping_multiply(base, base);
  }
  return power;
}

/// Storing the result in its element type wraps it to that width.
template <class Wide> constexpr Wide integer_result(Function function, Wide a, Wide b, Wide c) {
  const bool shifts_all_out = static_cast<std::uint64_t>(b) >= 64;
  switch (function) {
  case Function::neg: return wrapping_negate(a);
  case Function::abs: return is_negative(a) ? wrapping_negate(a) : a;
  case Function::sign: return is_negative(a) ? static_cast<Wide>(-1) : a != 0;
  case Function::relu: return is_negative(a) ? 0 : a;
  case Function::bit_not: return ~a;
  case Function::add: return wrapping_add(a, b);
  case Function::sub: return wrapping_add(a, wrapping_negate(b));
  case Function::mul: return wrapping_multiply(a, b);
  case Function::div: return integer_quotient(a, b);
  case Function::mod: {
    const Wide rest = integer_rest(a, b);
    return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
  }
  case Function::fmod: return integer_rest(a, b);
  case Function::pow: return integer_power(a, b);
  case Function::min: return lesser(a, b);
  case Function::max: return greater_of(a, b);
  case Function::equal: return a == b;
  case Function::less: return a < b;
  case Function::less_equal: return a <= b;
  case Function::bit_and: return a & b;
  case Function::bit_or: return a | b;
  case Function::bit_xor: return a ^ b;
  case Function::shift_left: return shifts_all_out ? 0 : a << b;
  case Function::shift_right:
    return shifts_all_out ? wrapping_negate<Wide>(is_negative(a)) : a >> b;
  case Function::clip: return clamped(a, b, c);
  default: return a;
  }
}

TENON_DECL void reference_elementwise(Function function, const Call& call);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/elementwise.ipp>
#endif
