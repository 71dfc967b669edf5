// Branches and bounded loops in declared graphs. Their bodies are lambdas that may use any value
// around them.
#pragma once

#include <tuple>

#include <tenon/expr/value.hpp>
#include <tenon/ops/outline.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// What a branch or a loop gives is dense, whatever it was given.
template <class X> using Dense = typename ValueFor<SignatureOf<X>>::Type;

template <class X> constexpr auto as_dense(const X& value) {
  if constexpr (is_value_type<X>) return Dense<X>(value);
  else return value;
}

template <class X> constexpr auto as_tuple(const X& values) {
  if constexpr (Operand<X>) return std::make_tuple(as_dense(values));
  else
    return std::apply([](const auto&... each) { return std::make_tuple(as_dense(each)...); },
                      values);
}

/// One value, or a tuple of several. After a compile error there are no `vars`.
template <class... Values>
constexpr auto typed_values(Graph& graph, Span<Var> vars,
                            std::type_identity<std::tuple<Values...>> /*types*/) {
  auto next = [&, i = Index{0}]<class V>(std::type_identity<V>) mutable {
    return V(vars.empty() ? internals(graph).abandon() : vars[i++]);
  };
  const std::tuple<Values...> values{next(std::type_identity<Values>{})...};
  if constexpr (sizeof...(Values) == 1) return std::get<0>(values);
  else return values;
}

} // namespace detail

/// Runs only the branch that `condition` picks. Each takes nothing, and both return a value of one
/// type, or a tuple of them.
///
///     if_else(sum(x) > 0, [&] { return x; }, [&] { return -x; })
template <class Then, class Else>
constexpr auto if_else(Value<bool> condition, const Then& then_branch, const Else& else_branch) {
  using Results = decltype(detail::as_tuple(then_branch()));
  Vec<Var> results;
  Graph& graph = condition.graph();
  if (detail::fault_of(graph).empty()) {
    detail::Outline outline(graph);
    const Vec<Var> if_true = detail::listed_vars(detail::as_tuple(then_branch()));
    const Vec<Var> if_false = detail::listed_vars(Results(detail::as_tuple(else_branch())));
    if (detail::fault_of(graph).empty())
      results = detail::outline_branches(outline, condition, if_true, if_false);
  }
  return detail::typed_values(graph, results, std::type_identity<Results>{});
}

/// Calls `body(state...)`, which returns a tuple of whether to go on and the next state, until it
/// says to stop or has run `max_trips` times. Returns the last state. `max_trips` is a number or a
/// `Value<Index>`.
///
///     while_loop(10, std::tuple(x), [](auto y) { return std::tuple(amax(y) > 2, y / 2); })
template <class Trips, class Body, class... State>
  requires(sizeof...(State) > 0 && (detail::is_value_type<State> && ...))
constexpr auto while_loop(Trips max_trips, const std::tuple<State...>& initial, const Body& body) {
  using States = std::tuple<detail::Dense<State>...>;
  const Vec<Var> first = detail::listed_vars(initial);
  Vec<Var> last;
  Graph& graph = first[0].graph();
  if (detail::fault_of(graph).empty()) {
    Var trips;
    if constexpr (std::is_integral_v<Trips>) trips = graph.scalar(DType::i64, max_trips);
    else trips = Value<Index>(max_trips);
    detail::Outline outline(graph);
    const auto state = std::apply(
        [&](const State&... each) {
          return States{detail::Dense<State>(outline.add_state(each))...};
        },
        initial);
    const Vec<Var> next = detail::listed_vars(
        std::tuple<Value<bool>, detail::Dense<State>...>(std::apply(body, state)));
    if (detail::fault_of(graph).empty()) last = detail::outline_loop(outline, trips, first, next);
  }
  return detail::typed_values(graph, last, std::type_identity<States>{});
}

} // namespace tenon::inline TENON_ABI
