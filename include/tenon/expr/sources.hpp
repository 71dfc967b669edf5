// `eye`, `arange` and `linspace` with types: a value if given a graph, and otherwise a tensor.
#pragma once

#include <tenon/expr/family.hpp>
#include <tenon/ops/sources.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

// These take a scalar only for its graph and its element type.
template <Index Rows, Index Columns> struct Eye {
  static constexpr Var build(Var like) { return eye(like.graph(), like.dtype(), Rows, Columns); }
};

template <Index Start, Index... Others> struct Arange {
  static constexpr Var build(Var like) {
    if constexpr (sizeof...(Others) == 0) return arange(like.graph(), like.dtype(), 0, Start);
    else return arange(like.graph(), like.dtype(), Start, Others...);
  }
};

template <Index Count> struct Linspace {
  static constexpr Var build(Var first, Var last) { return linspace(first, last, Count); }
};

} // namespace detail

/// The identity matrix: `eye<float, 3>()`, or `eye<float, 3>(g)` in a declared graph.
template <Element T, Index Rows, Index Columns = Rows> auto eye() {
  return eval(detail::apply_to<detail::Eye<Rows, Columns>>(Tensor<T>()));
}
template <Element T, Index Rows, Index Columns = Rows> constexpr auto eye(Graph& graph) {
  return detail::apply_to<detail::Eye<Rows, Columns>>(constant<T>(graph, {T{}}));
}

/// Takes a limit; a start and a limit; or those and a step: `arange<float, 3>()` is [0, 1, 2], and
/// `arange<Index, 4, 0, -2>(g)` is [4, 2].
template <Element T, Index... Bounds> auto arange() {
  return eval(detail::apply_to<detail::Arange<Bounds...>>(Tensor<T>()));
}
template <Element T, Index... Bounds> constexpr auto arange(Graph& graph) {
  return detail::apply_to<detail::Arange<Bounds...>>(constant<T>(graph, {T{}}));
}

/// Evenly spaced numbers: `linspace<float, 3>(0, 1)` is [0, 0.5, 1], as is
/// `linspace<float, 3>(g, 0, 1)`.
template <Element T, Index Count> auto linspace(double first, double last) {
  return eval(detail::apply_to<detail::Linspace<Count>>(Tensor<T>(first), Tensor<T>(last)));
}
template <Element T, Index Count> constexpr auto linspace(Graph& graph, double first, double last) {
  const auto start = constant<T>(graph, {detail::convert<T>(first)});
  const auto end = constant<T>(graph, {detail::convert<T>(last)});
  return detail::apply_to<detail::Linspace<Count>>(start, end);
}

} // namespace tenon::inline TENON_ABI
