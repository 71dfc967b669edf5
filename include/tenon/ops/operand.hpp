// One spelling of each operator serves `Var`s, typed tensors and rule patterns.
//
// Each kind of operand names a `Family`, whose `apply<Build>(operands...)` says what applying an
// operator means for that kind. `Build` adds the operator to a graph, given `Var`s.
#pragma once

#include <type_traits>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ISA::detail {

template <class T>
concept Operand = requires { typename std::remove_cvref_t<T>::Family; };

/// A plain number, which takes the element type of the operands beside it.
template <class T>
concept Number = Element<std::remove_cvref_t<T>>;

template <class... Ts>
concept Operands = ((Operand<Ts> || Number<Ts>) && ...) && (Operand<Ts> || ...);

template <class First, class... Rest> constexpr auto first_family() {
  if constexpr (Operand<First>)
    return std::type_identity<typename std::remove_cvref_t<First>::Family>{};
  else return first_family<Rest...>();
}

template <class... Ts> using FamilyOf = typename decltype(first_family<Ts...>())::type;

/// The `Build` of an operator that has no attributes.
template <const Op& Definition> struct Plain {
  static constexpr const Op& op = Definition;

  template <class... Vars> static constexpr Var build(Var first, Vars... rest) {
    return first.graph().add(op, {first, rest...});
  }
};

struct VarFamily {
  template <class Build, class... Args> static constexpr Var apply(const Args&... args) {
    // The last operand, so that the numbers in `where(condition, x, 0)` follow `x`.
    Var model;
    ((model = pick(model, args)), ...);
    const bool only_condition = model.dtype() == DType::boolean && sizeof...(Args) == 3;
    // Braces fix the order in which the literals enter the graph.
    const Var operands[] = {to_var(model, only_condition, args)...};
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Build::build(operands[I]...);
    }(std::index_sequence_for<Args...>{});
  }

private:
  static constexpr Var pick(Var /*earlier*/, Var operand) { return operand; }
  template <Number T> static constexpr Var pick(Var earlier, T /*number*/) { return earlier; }

  static constexpr Var to_var(Var /*model*/, bool /*keeps_type*/, Var operand) { return operand; }

  /// A fraction beside integers keeps its own type, so the shape rule refuses it rather than the
  /// number being cut short.
  template <Number T> static constexpr Var to_var(Var model, bool keeps_type, T number) {
    const bool would_truncate = is_floating(dtype_of<T>) && !is_floating(model.dtype());
    return model.graph().scalar(keeps_type || would_truncate ? dtype_of<T> : model.dtype(), number);
  }
};

} // namespace tenon::inline TENON_ISA::detail
