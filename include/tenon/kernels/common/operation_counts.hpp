// What an elementwise function counts as in a profile.
#pragma once

#include <tenon/core/function.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The floating-point operations for one element, as counted in the float32 forms of simd/math.hpp.
/// A multiply-add is two.
constexpr Index operations_of(Function function) {
  using enum Function;
  constexpr Index in_c_library = 20; // whose code is not known: about as many as `exp`
  switch (function) {
  case exp: return 21;
  case sigmoid: return 23;
  case silu: return 24;
  case tanh: return 26;
  case gelu_tanh: return 28;
  case expm1: return 26;
  case log: return 29;
  case atan2: return 32;
  case log1p: return 37;
  case gelu: return 39;
  case softplus: return 42;
  case erf: return 50;
  case hard_swish: return 5;
  default: break;
  }
  return is_between(function, sin, atanh) || is_between(function, mod, pow) ? in_c_library : 1;
}

} // namespace tenon::inline TENON_ABI::detail
