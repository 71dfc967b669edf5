// A declared graph: an empty object that can build its `Graph`, during compilation or at run time.
#pragma once

#include <tuple>

#include <tenon/expr/value.hpp>

namespace tenon::inline TENON_ISA {

/// What `Model` takes. Transformations such as `grad` are recipes that wrap a recipe.
template <class R>
concept Recipe = std::is_empty_v<R> && requires {
  { R::build() } -> std::same_as<Graph>;
};

/// Adds a named output. A graph's function may call this instead of returning its outputs.
template <class X> constexpr void output(Graph& graph, std::string_view name, const X& value) {
  if constexpr (!detail::is_invalid<X>) {
    if (Var(value).has_value()) return graph.output(name, value);
  }
  // A compile error has been reported. Marking the graph keeps `Model` from adding another.
  detail::internals(graph).record_faults();
  detail::internals(graph).refuse("output", "is invalid", {});
}

namespace detail {

template <class Outputs> constexpr void add_outputs(Graph& graph, const Outputs& outputs) {
  if constexpr (Operand<Outputs>) output(graph, "output", outputs);
  else
    std::apply(
        [&](const auto&... each) {
          (output(graph, Text("output_", graph.outputs().size()), each), ...);
        },
        outputs);
}

template <class Function> struct Declared {
  static constexpr Graph build() {
    Graph graph;
    if constexpr (std::is_void_v<decltype(Function{}(graph))>) Function{}(graph);
    else add_outputs(graph, Function{}(graph));
    if (!fault_of(graph).empty()) return graph;
    if (graph.outputs().empty()) fail("the graph has no outputs");
    GraphInternals::order_weights_by_use(graph);
    return graph;
  }

  /// So that a declared graph can be given to a `Session`, or saved.
  constexpr operator Graph() const { return build(); }
};

} // namespace detail

/// `function` captures nothing, takes a `Graph&`, and returns a value or a tuple of values.
template <class Function>
  requires std::is_empty_v<Function>
constexpr detail::Declared<Function> graph(Function /*function*/) {
  return {};
}

} // namespace tenon::inline TENON_ISA
