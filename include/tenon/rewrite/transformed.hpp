// Passes and rules for declared graphs.
#pragma once

#include <tenon/expr/recipe.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

template <class Inner, class Function> struct Transformed {
  static constexpr Graph apply(Graph graph) {
    if (!fault_of(graph).empty()) return graph;
    return Function{}(graph);
  }

  static constexpr Graph build() { return apply(Inner::build()); }
  constexpr operator Graph() const { return apply(graph_of<Inner>()); }
};

} // namespace detail

/// The declared graph that `function` makes of another. It captures nothing, and maps a
/// `const Graph&` to a `Graph`.
///
///     constexpr auto rewritten = transformed(net, [](const Graph& g) { return simplify(g); });
template <Recipe Inner, class Function>
  requires std::is_empty_v<Function>
constexpr detail::Transformed<Inner, Function> transformed(Inner /*recipe*/,
                                                           Function /*function*/) {
  return {};
}

} // namespace tenon::inline TENON_ABI
