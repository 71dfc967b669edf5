// One spelling of each operator serves `Var`s, typed tensors and rule patterns.
//
// Each kind of operand names a `Family`, whose `apply<Build>(operands...)` says what applying an
// operator means for that kind. `Build` adds the operator to a graph, given `Var`s.
#pragma once

#include <type_traits>
#include <utility>

#include <tenon/ir/graph.hpp>
#include <tenon/ops/by_value.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class T>
concept Operand = requires { typename std::remove_cvref_t<T>::Family; };

/// A plain number, which takes the element type of the operands beside it.
template <class T>
concept Number = Element<std::remove_cvref_t<T>>;

template <class... Ts>
concept Operands = ((Operand<Ts> || Number<Ts>) && ...) && (Operand<Ts> || ...);

template <class... Ts> struct FirstFamily {};
template <Number First, class... Rest> struct FirstFamily<First, Rest...> : FirstFamily<Rest...> {};
template <Operand First, class... Rest> struct FirstFamily<First, Rest...> {
  using Type = typename std::remove_cvref_t<First>::Family;
};

/// Names no type unless all are operands or numbers: Clang asks before it checks constraints.
template <class... Ts>
using FamilyOf = typename std::enable_if_t<Operands<Ts...>, FirstFamily<Ts...>>::Type;

/// The `Build` of an operator that has no attributes.
template <const Op& Definition> struct Plain {
  static constexpr const Op& op = Definition;

  template <class... Vars> static constexpr Var build(Var first, Vars... rest) {
    return first.graph().add(op, {first, rest...});
  }
};

/// What applying an operator gives. Spelling it as the return type, rather than `auto`, is what
/// keeps compile errors short: see expr/refusal.hpp.
template <class Build, class... Args>
using Applied = decltype(FamilyOf<Args...>::template apply<Build>(std::declval<Args>()...));

template <class Build, class... Args>
TENON_INLINE constexpr Applied<Build, Args...> apply_to(Args&&... args) {
  return FamilyOf<Args...>::template apply<Build>(static_cast<Args&&>(args)...);
}

template <class Build, std::size_t Count> constexpr Var build_with(const Var (&operands)[Count]) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return Build::build(operands[I]...);
  }(std::make_index_sequence<Count>{});
}

/// The type that a plain number takes `beside` the last real operand. A fraction beside integers
/// keeps its own, so that it is refused rather than cut short; so do both numbers in
/// `where(condition, 1, 0)`.
constexpr DType number_dtype(DType own, DType beside, std::size_t operands = 2) {
  const bool would_truncate = is_floating(own) && !is_floating(beside);
  return would_truncate || (beside == DType::boolean && operands == 3) ? own : beside;
}

/// Whether an integer type holds the number. If not, `bytes < 300` would be false for 100.
template <class T> TENON_INLINE constexpr bool fits_in(DType dtype, T number) {
  const bool has_sign = dtype >= DType::i8 && dtype <= DType::i64;
  const Index digits = dtype == DType::boolean ? 1 : 8 * size_of(dtype) - (has_sign ? 1 : 0);
  const bool is_below_zero = std::is_signed_v<T> && static_cast<Index>(number) < 0;
  const auto bits = static_cast<std::uint64_t>(number);
  // In two steps, as a shift by all 64 is undefined.
  return (has_sign || !is_below_zero) && (is_below_zero ? ~bits : bits) >> (digits - 1) >> 1U == 0;
}

/// The literal for a number that is written beside a graph's value.
template <Number T> constexpr Var checked_scalar(Graph& graph, DType dtype, T number) {
  if constexpr (std::is_integral_v<T>) {
    if (!is_floating(dtype) && !fits_in(dtype, number))
      return internals(graph).report_mistake(
          Text("the number ", +number, " does not fit in ", name_of(dtype)), ErrorKind::bad_input);
  }
  return graph.scalar(dtype, number);
}

struct VarFamily {
  template <class Build, class... Args> static constexpr Var apply(const Args&... args) {
    Var beside;
    ((beside = pick(beside, args)), ...);
    // Braces fix the order in which the literals enter the graph.
    const Var operands[] = {to_var(beside, sizeof...(Args), args)...};
    return build_with<Build>(operands);
  }

private:
  static constexpr Var pick(Var /*earlier*/, Var operand) { return operand; }
  template <Number T> static constexpr Var pick(Var earlier, T /*number*/) { return earlier; }

  static constexpr Var to_var(Var /*beside*/, std::size_t /*operands*/, Var operand) {
    return operand;
  }
  template <Number T> static constexpr Var to_var(Var beside, std::size_t operands, T number) {
    return checked_scalar(beside.graph(), number_dtype(dtype_of<T>, beside.dtype(), operands),
                          number);
  }
};

} // namespace tenon::inline TENON_ABI::detail
