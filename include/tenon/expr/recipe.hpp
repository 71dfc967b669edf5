// A declared graph: an empty object that can build its `Graph`, during compilation or at run time.
#pragma once

#include <tuple>

#include <tenon/expr/value.hpp>

namespace tenon::inline TENON_ABI {

/// A declared graph, which is what `Model` takes. `graph` makes one, and transformations such as
/// `grad` wrap one in another.
///
///     template <Recipe auto Net> constexpr Index work = Model<Net>::flops;
template <class R>
concept Recipe = std::is_empty_v<R> && requires {
  { R::build() } -> std::same_as<Graph>;
};

/// Adds a named output. A graph's function may call this instead of returning its outputs.
///
///     output(g, "scores", softmax(x));
template <class X> constexpr void output(Graph& graph, std::string_view name, const X& value) {
  if constexpr (detail::is_invalid<X>) detail::internals(graph).abandon();
  else graph.output(name, value);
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

/// The hashes of the names of a graph's first inputs.
template <Index Capacity> struct InputOrder {
  Hash names[Capacity] = {};
  Index count = 0;

  constexpr explicit InputOrder(const Graph& graph) : count(graph.inputs().size()) {
    for (Index i = 0; i < lesser(count, Capacity); ++i) names[i] = graph[graph.inputs()[i]].hash;
  }

  constexpr void impose_on(Graph& graph) const {
    for (Index position = 0; position < lesser(count, graph.inputs().size()); ++position)
      for (const NodeId id : graph.inputs().from(position))
        if (graph[id].hash == names[position]) GraphInternals::move_input(graph, id, position);
  }
};

#ifdef __clang__
inline constexpr bool may_go_right_to_left = false;
#else
inline constexpr bool may_go_right_to_left = true;
#endif

/// In `f(g, "a") - f(g, "b")`, every compiler goes from left to right during compilation, but GCC's
/// code goes from right to left. Nothing at run time tells that from two statements, so the order
/// of the inputs is the one that the compiler found.
template <class Net, Index Capacity = 64> constexpr void order_inputs_as_compiled(Graph& graph) {
  if constexpr (requires {
                  std::integral_constant<Index, InputOrder<Capacity>(Net::build()).count>{};
                }) {
    constexpr InputOrder<Capacity> order(Net::build());
    if constexpr (order.count > Capacity) order_inputs_as_compiled<Net, order.count>(graph);
    else order.impose_on(graph);
  } else if (const NodeId id = GraphInternals::input_of_open_order(graph);
             id != no_node && may_go_right_to_left) {
    fail(
        ErrorKind::unsupported, "the place of input '", graph[id].name,
        "' is open, as one call of `input` declares several and the graph cannot be built during "
        "compilation. Make its functions constexpr and raise -fconstexpr-ops-limit, or declare the "
        "inputs with Graph::input, each in a statement of its own");
  }
}

template <class Function> struct Declared {
  static constexpr Graph build() {
    Graph graph;
    internals(graph).keep_mistakes(std::is_constant_evaluated());
    if constexpr (std::is_void_v<decltype(Function{}(graph))>) Function{}(graph);
    else add_outputs(graph, Function{}(graph));
    internals(graph).keep_mistakes(false);
    if (!fault_of(graph).empty()) return graph;
    if (graph.outputs().empty()) fail("the graph has no outputs");
    GraphInternals::order_weights_by_use(graph);
    return graph;
  }

  /// So that a declared graph can be given to a `Session`, or saved.
  constexpr operator Graph() const {
    Graph graph = build();
    if (const std::string_view mistake = GraphInternals::mistake(graph); !mistake.empty())
      fail(mistake);
    if (!std::is_constant_evaluated()) order_inputs_as_compiled<Declared>(graph);
    return graph;
  }
};

/// A recipe's graph for use at run time.
template <class Net> constexpr Graph graph_of() {
  if constexpr (std::is_convertible_v<Net, Graph>) return Net{};
  else return Net::build();
}

} // namespace detail

/// Declares a graph, for a `Model` or a `Session`. `function` captures nothing, takes a `Graph&`,
/// and returns a value or a tuple of values. They are named "output", or "output_0" and so on.
///
///     constexpr auto net = graph([](Graph& g) { return relu(input<float, 4>(g, "x")); });
template <class Function>
  requires std::is_empty_v<Function>
constexpr detail::Declared<Function> graph(Function /*function*/) {
  return {};
}

} // namespace tenon::inline TENON_ABI
