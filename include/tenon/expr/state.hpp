// The typed forms of ops/state.hpp.
#pragma once

#include <tenon/expr/value.hpp>
#include <tenon/ops/state.hpp>

namespace tenon::inline TENON_ABI {

/// State that starts as zeros: `state<float, 1, 16>(g, "hidden")`.
template <Element T, Index... Extents>
constexpr Value<T, Extents...> state(Graph& graph, std::string_view name) {
  return Value<T, Extents...>(state(graph, name, dtype_of<T>, detail::span_of<Extents...>));
}

/// State that starts as `first`.
template <Element T, Index... Extents>
constexpr Value<T, Extents...> state(Graph& graph, std::string_view name,
                                     Value<T, Extents...> first) {
  return Value<T, Extents...>(state(graph, name, first.var()));
}

/// `with_history<2, 1024>(x, "layer.history")` of [1, 16, 64] is [1, 16, 1088].
template <Index Axis, Index Count, Element T, Index... Extents>
constexpr auto with_history(Value<T, Extents...> x, std::string_view name) {
  constexpr Index rank = sizeof...(Extents);
  static_assert(Axis >= -rank && Axis < rank, "with_history: the axis is out of range");
  static_assert(Count >= 0, "with_history: the count is negative");
  return [&]<Index... I>(std::integer_sequence<Index, I...> /*axes*/) {
    return Value<T, (Extents + (I == (Axis + rank) % rank ? Count : 0))...>(
        with_history(x.var(), Axis, Count, name));
  }(std::make_integer_sequence<Index, rank>{});
}

} // namespace tenon::inline TENON_ABI
