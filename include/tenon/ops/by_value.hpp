// The forms of an operator that take an expression by value.
//
// A reference cannot tell a temporary from `std::move` of a variable. A parameter can: only a
// temporary becomes one without a constructor's call. expr/expression.hpp says why that matters.
// An expression in a place that no form covers counts as a variable, which is slower but right.
#pragma once

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class T, class Extents, class Build, class... Operands> struct Expression;

/// An expression that is passed on without counting as copied or moved.
template <class X> struct Consumed {
  using Family = typename X::Family;
  using Signature = typename X::Signature;

  X& expression;
};

template <class Leaf> TENON_INLINE Leaf&& consumed(Leaf& leaf) { return static_cast<Leaf&&>(leaf); }
template <class... Parts>
TENON_INLINE Consumed<Expression<Parts...>> consumed(Expression<Parts...>& expression) {
  return {expression};
}

} // namespace tenon::inline TENON_ABI::detail

#define TENON_UNWRAP(...) __VA_ARGS__

// An operand is an EXPRESSION or any OTHER. These are its template parameter, its function
// parameter, and the argument that passes it on.
#define TENON_TYPE_EXPRESSION(N) class... Parts##N
#define TENON_TYPE_OTHER(N) class Other##N
#define TENON_TAKE_EXPRESSION(N) detail::Expression<Parts##N...> operand##N
#define TENON_TAKE_OTHER(N) Other##N&& operand##N
#define TENON_PASS_EXPRESSION(N) detail::consumed(operand##N)
#define TENON_PASS_OTHER(N) static_cast<Other##N&&>(operand##N)

/// HEAD and PARAMETERS are in brackets, and the call follows.
#define TENON_FORM(NAME, HEAD, PARAMETERS, ...)                                                    \
  template <TENON_UNWRAP HEAD>                                                                     \
  TENON_INLINE constexpr auto NAME PARAMETERS->decltype(__VA_ARGS__) {                             \
    return __VA_ARGS__;                                                                            \
  }
#define TENON_FORM_OF_2(NAME, A, B)                                                                \
  TENON_FORM(NAME, (TENON_TYPE_##A(1), TENON_TYPE_##B(2)), (TENON_TAKE_##A(1), TENON_TAKE_##B(2)), \
             tenon::NAME(TENON_PASS_##A(1), TENON_PASS_##B(2)))
#define TENON_FORM_OF_3(NAME, A, B, C)                                                             \
  TENON_FORM(NAME, (TENON_TYPE_##A(1), TENON_TYPE_##B(2), TENON_TYPE_##C(3)),                      \
             (TENON_TAKE_##A(1), TENON_TAKE_##B(2), TENON_TAKE_##C(3)),                            \
             tenon::NAME(TENON_PASS_##A(1), TENON_PASS_##B(2), TENON_PASS_##C(3)))

// Each of these follows the function NAME, which takes references to that many operands.
#define TENON_BY_VALUE_1(NAME)                                                                     \
  TENON_FORM(NAME, (TENON_TYPE_EXPRESSION(1)), (TENON_TAKE_EXPRESSION(1)),                         \
             tenon::NAME(TENON_PASS_EXPRESSION(1)))
#define TENON_BY_VALUE_2(NAME)                                                                     \
  TENON_FORM_OF_2(NAME, EXPRESSION, EXPRESSION)                                                    \
  TENON_FORM_OF_2(NAME, EXPRESSION, OTHER)                                                         \
  TENON_FORM_OF_2(NAME, OTHER, EXPRESSION)
/// For a name that `std` has for two operands of one type, with which the forms above would tie.
#define TENON_BY_VALUE_ALIKE(NAME)                                                                 \
  TENON_FORM(NAME, (TENON_TYPE_EXPRESSION(1)),                                                     \
             (TENON_TAKE_EXPRESSION(1), detail::Expression<Parts1...> operand2),                   \
             tenon::NAME(TENON_PASS_EXPRESSION(1), TENON_PASS_EXPRESSION(2)))
#define TENON_BY_VALUE_3(NAME)                                                                     \
  TENON_FORM_OF_3(NAME, EXPRESSION, EXPRESSION, EXPRESSION)                                        \
  TENON_FORM_OF_3(NAME, EXPRESSION, EXPRESSION, OTHER)                                             \
  TENON_FORM_OF_3(NAME, EXPRESSION, OTHER, EXPRESSION)                                             \
  TENON_FORM_OF_3(NAME, OTHER, EXPRESSION, EXPRESSION)                                             \
  TENON_FORM_OF_3(NAME, EXPRESSION, OTHER, OTHER)                                                  \
  TENON_FORM_OF_3(NAME, OTHER, EXPRESSION, OTHER)                                                  \
  TENON_FORM_OF_3(NAME, OTHER, OTHER, EXPRESSION)
