// C++ operators for the elementwise functions.
#pragma once

#include <tenon/ops/elementwise.hpp>

namespace tenon::inline TENON_ABI {

#define TENON_BINARY(NAME, RESULT)                                                                 \
  template <class A, class B>                                                                      \
    requires detail::Operands<A, B>                                                                \
  TENON_INLINE constexpr auto NAME(A&& a, B&& b) -> decltype(RESULT) {                             \
    return RESULT;                                                                                 \
  }                                                                                                \
  TENON_BY_VALUE_2(NAME)
#define TENON_IN_ORDER static_cast<A&&>(a), static_cast<B&&>(b)
#define TENON_SWAPPED static_cast<B&&>(b), static_cast<A&&>(a)

TENON_BINARY(greater, tenon::less(TENON_SWAPPED))
TENON_BINARY(greater_equal, tenon::less_equal(TENON_SWAPPED))
TENON_BINARY(not_equal, tenon::bit_not(tenon::equal(TENON_IN_ORDER)))
TENON_BINARY(operator+, tenon::add(TENON_IN_ORDER))
TENON_BINARY(operator-, tenon::sub(TENON_IN_ORDER))
TENON_BINARY(operator*, tenon::mul(TENON_IN_ORDER))
TENON_BINARY(operator/, tenon::div(TENON_IN_ORDER))
TENON_BINARY(operator%, tenon::fmod(TENON_IN_ORDER))
TENON_BINARY(operator&, tenon::bit_and(TENON_IN_ORDER))
TENON_BINARY(operator|, tenon::bit_or(TENON_IN_ORDER))
TENON_BINARY(operator^, tenon::bit_xor(TENON_IN_ORDER))
TENON_BINARY(operator==, tenon::equal(TENON_IN_ORDER))
TENON_BINARY(operator!=, tenon::not_equal(TENON_IN_ORDER))
TENON_BINARY(operator<, tenon::less(TENON_IN_ORDER))
TENON_BINARY(operator<=, tenon::less_equal(TENON_IN_ORDER))
TENON_BINARY(operator>, tenon::greater(TENON_IN_ORDER))
TENON_BINARY(operator>=, tenon::greater_equal(TENON_IN_ORDER))

#undef TENON_BINARY
#undef TENON_IN_ORDER
#undef TENON_SWAPPED

template <detail::Operand A>
TENON_INLINE constexpr auto operator-(A&& a) -> decltype(tenon::neg(static_cast<A&&>(a))) {
  return tenon::neg(static_cast<A&&>(a));
}
template <detail::Operand A>
TENON_INLINE constexpr auto operator~(A&& a) -> decltype(tenon::bit_not(static_cast<A&&>(a))) {
  return tenon::bit_not(static_cast<A&&>(a));
}
TENON_BY_VALUE_1(operator-)
TENON_BY_VALUE_1(operator~)

} // namespace tenon::inline TENON_ABI
