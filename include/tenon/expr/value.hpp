// A value in a declared graph, with its element type and shape in its type.
#pragma once

#include <source_location>

#include <tenon/expr/elements.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

inline constexpr int max_dynamic = 4;

constexpr std::string_view dynamic_name(int number) {
  constexpr std::string_view names[max_dynamic] = {"n0", "n1", "n2", "n3"};
  return names[number];
}
constexpr Index dynamic_symbol(int number) { return symbol_for(dynamic_name(number)); }

constexpr Place place_of(std::source_location where) {
  // Without the return type, which Clang spells `auto` only until it is deduced.
  std::string_view function = where.function_name();
  const std::size_t space = function.rfind(' ', function.rfind('('));
  if (space != std::string_view::npos) function.remove_prefix(space);
  return {hash_text(function), (Index{where.line()} << 32) + where.column()};
}

} // namespace detail

/// An extent that is known only at run time: `input<float, dynamic<0>, 16>(g, "rows")`. Such a
/// graph runs in a `BoundedModel` or a `Session`.
template <int Number>
  requires(Number >= 0 && Number < detail::max_dynamic)
inline constexpr Index dynamic = detail::dynamic_symbol(Number);

/// A `Var` whose element type and shape the compiler knows. Operators record themselves in the
/// graph at once, so a type stays this short however deep the network is, and a variable can be
/// reassigned in a loop.
///
///     Value<float, 4> x = input<float, 4>(g, "x");
///     for (int i = 0; i < 3; ++i) x = x + tanh(x);
template <Element T, Index... Extents> class Value : public detail::Shaped<T, Shape<Extents...>> {
public:
  /// States the type of a `Var`; an error if it has another.
  constexpr explicit Value(Var var) : var_(var) {
    if (detail::fault_of(var.graph()).empty() &&
        (var.dtype() != dtype_of<T> || var.shape() != Value::shape))
      detail::fail("Value: ", detail::operands_text({var}), " is not ",
                   detail::describe(dtype_of<T>, Value::shape));
  }

  /// A value of another type is a compile error that shows both.
  template <class U, Index... Others>
    requires(!std::is_same_v<Value<U, Others...>, Value>)
  constexpr Value(Value<U, Others...> other,
                  detail::Mismatch<typename Value::Signature,
                                   detail::SignatureOf<Value<U, Others...>>> /*error*/
                  = {})
      : var_(detail::internals(other.graph()).abandon()) {}

  constexpr operator Var() const { return var_; }
  constexpr Var var() const { return var_; }
  constexpr Graph& graph() const { return var_.graph(); }

private:
  Var var_;
};

/// An argument of the model: `input<float, 1, 3>(g, "x")`. The inputs that one function declares
/// are in the order in which they are written.
template <Element T, Index... Extents>
constexpr Value<T, Extents...> input(Graph& graph, std::string_view name,
                                     std::source_location where = std::source_location::current()) {
  for (int number = 0; number < detail::max_dynamic; ++number)
    if (((Extents == detail::dynamic_symbol(number)) || ...))
      graph.symbol(detail::dynamic_name(number));
  const Var value = graph.input(name, dtype_of<T>, detail::span_of<Extents...>);
  if (detail::fault_of(graph).empty())
    detail::GraphInternals::put_in_written_order(value, detail::place_of(where));
  else detail::internals(graph).blame({where.file_name(), static_cast<int>(where.line())});
  return Value<T, Extents...>(value);
}

/// A weight, which the model is given by this name: `param<float, 3, 2>(g, "w")`.
template <Element T, Index... Extents>
constexpr Value<T, Extents...> param(Graph& graph, std::string_view name,
                                     detail::Caller caller = detail::Caller::here()) {
  const Var weight = graph.param(name, dtype_of<T>, detail::span_of<Extents...>);
  detail::internals(graph).blame(caller);
  return Value<T, Extents...>(weight);
}

/// A small table, in row-major order, that becomes part of the program.
///
///     const auto identity = constant<float, 2, 2>(g, {1, 0, 0, 1});
template <Element T, Index... Extents>
constexpr Value<T, Extents...> constant(Graph& graph, Span<T> elements) {
  Ints words;
  for (const T element : elements) words.push_back(detail::to_word(element));
  return Value<T, Extents...>(
      detail::internals(graph).literal_from_words(dtype_of<T>, detail::span_of<Extents...>, words));
}

namespace detail {

template <class Signature> struct ValueFor;
template <class T, Index... Extents> struct ValueFor<Of<T, Shape<Extents...>>> {
  using Type = Value<T, Extents...>;
};

/// What is left of a value after a compile error. It passes for one of the type `Guess`, so the
/// layers that follow can ask it for its graph and extents, and add no errors of their own.
template <class Guess> struct Lost : Guess {
  using IsLost = void;

  constexpr explicit Lost(Var var) : Guess(var) {}
  template <class Anything> constexpr const Lost& operator=(const Anything& /*ignored*/) const {
    return *this;
  } // NOLINT

  static constexpr Index extent(Index axis) {
    return axis >= -Guess::rank && axis < Guess::rank ? Guess::extent(axis) : 1;
  }
};
template <class Guess> inline constexpr bool is_value_type<Lost<Guess>> = true;

template <class X>
concept IsLost = requires { typename X::IsLost; };

namespace values {
/// As `detail::Refused`, for graph values. It passes for the first operand.
template <Say Operator, Say Cause, class First, class... Rest>
struct Refused : Lost<typename ValueFor<First>::Type> {
  static_assert(sizeof(Report<Once<Cause>>) != 0);
  using Base = Lost<typename ValueFor<First>::Type>;

  constexpr explicit Refused(Var var) : Base(var) {}
  using Base::operator=;
};
} // namespace values
template <Say Operator, Say Cause, class... Operands>
inline constexpr bool is_value_type<values::Refused<Operator, Cause, Operands...>> = true;

} // namespace detail
} // namespace tenon::inline TENON_ABI
