// Registers expressions, declared models and graphs as benchmarks, on made-up operands.
#pragma once

#include <tuple>

#include <tenon/bench/counters.hpp>
#include <tenon/bench/inputs.hpp>
#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/model/model.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI {

/// One way to compile a model, which is timed under its own name.
///
///     Variant<{.kernels = {.winograd = false}}>{"direct"}
template <ModelOptions Options = {}> struct Variant {
  std::string_view name;
};

namespace detail::inline TENON_ISA {

/// How many operands `Function` takes.
template <class Function, class Operand, class... Others> constexpr int arity_of_function() {
  if constexpr (std::is_invocable_v<Function, Operand, Others...> || sizeof...(Others) == 8)
    return 1 + sizeof...(Others);
  else return arity_of_function<Function, Operand, Operand, Others...>();
}

/// The tuple of tensors that a case stands for. `Pass<Tensor>` is what `Function` is given.
template <class Case, class Function, template <class> class Pass> struct CaseTensors {
  using Type = Case;
};
template <Index... Extents, class Function, template <class> class Pass>
struct CaseTensors<Shape<Extents...>, Function, Pass> {
  using Floats = Tensor<float, Extents...>;
  template <int... I>
  static auto repeated(std::integer_sequence<int, I...>)
      -> std::tuple<std::conditional_t<I >= 0, Floats, void>...>;
  using Type = decltype(repeated(
      std::make_integer_sequence<int, arity_of_function<Function, Pass<Floats>>()>{}));
};

template <class X> using AsTensor = const X&;
template <class X> struct ValueOf;
template <class T, Index... Extents> struct ValueOf<Tensor<T, Extents...>> {
  using Type = Value<T, Extents...>;
  static constexpr Type declare(Graph& graph) {
    return input<T, Extents...>(graph, Text("input_", graph.inputs().size()));
  }
};
template <class X> using AsValue = const typename ValueOf<X>::Type&;

template <class... Tensors>
std::string case_name(std::string_view name, std::type_identity<std::tuple<Tensors...>> /*case*/) {
  return join(name, join('/', describe(dtype_of<typename Tensors::value_type>, Tensors::shape))...);
}

/// Fills the tensors with random numbers, and returns their size in bytes.
template <class... Tensors> Index randomise(Tensors&... tensors) {
  Index bytes = 0;
  [[maybe_unused]] const auto fill = [&](const Array& array) {
    const Array random = random_input(array.dtype(), array.shape(), bytes);
    std::memcpy(array.data(), random.data(), static_cast<std::size_t>(array.bytes()));
    bytes += array.bytes();
    benchmark::DoNotOptimize(array.data());
  };
  (fill(tensors.array()), ...);
  return bytes;
}

/// Random values for the weights of `graph` that have none, small enough that sums do not grow.
inline Weights made_up_weights(const Graph& graph) {
  Weights weights;
  for (const NodeId id : graph.params()) {
    const Node& node = graph[id];
    if (graph.value_of(node).has_value()) continue;
    const Array array = random_input(node.dtype, node.shape, id);
    if (is_floating(node.dtype) && node.size() > 0) {
      // Vectors stay positive, as they may be variances.
      const ArrayView elements = array.view();
      const Index terms = node.rank() < 2 ? 1 : node.size() / node.shape[0];
      for (Index i = 0; i < node.size(); ++i) {
        const auto value = elements.get<double>(i);
        elements.set(i, node.rank() < 2 ? 1 + value / 2
                                        : value * std::sqrt(3.0 / static_cast<double>(terms)));
      }
    }
    weights.emplace(node.name, array);
  }
  return weights;
}

inline Index weight_bytes_of(const Graph& graph) {
  Index bytes = 0;
  for (const NodeId id : graph.params()) bytes += graph[id].size() * size_of(graph[id].dtype);
  return bytes;
}

template <class Function, class... Tensors>
void time_expression(benchmark::State& state, const Function& function,
                     std::type_identity<std::tuple<Tensors...>> /*case*/) {
  using Formula = std::invoke_result_t<Function, const Tensors&...>;
  using Extents = typename Formula::shape_type;
  std::tuple<Tensors...> operands;
  TensorLike<Formula> result;
  Work work{.bytes = std::apply(randomise<Tensors...>, operands) + randomise(result)};
  if constexpr (!is_tensor_type<Formula>) {
    constexpr Index flops =
        StaticExecutor<Assignment<Formula, Extents, DenseStrides<Extents>>>::plan().flops;
    work.flops = flops;
  }
  time_work(state, work, 1, [&] { result = std::apply(function, std::as_const(operands)); });
}

template <class Net, ModelOptions Options> void time_model(benchmark::State& state) {
  using Timed = Model<Net{}, Options>;
  const Graph graph = Net::build();
  Timed model(made_up_weights(graph));
  auto ports =
      []<Index... In, Index... Out>(std::integer_sequence<Index, In...>,
                                    std::integer_sequence<Index, Out...>) {
        return std::tuple<typename Timed::template Input<In>...,
                          typename Timed::template Output<Out>...>();
      }(std::make_integer_sequence<Index, Timed::input_count>{},
        std::make_integer_sequence<Index, Timed::output_count>{});
  const Index port_bytes = std::apply([](auto&... each) { return randomise(each...); }, ports);
  time_work(state, {Timed::flops, port_bytes + weight_bytes_of(graph)}, 1,
            [&] { std::apply(model, ports); });
}

template <class Function, class Tensors> struct AppliedToInputs;
template <class Function, class... Tensors>
struct AppliedToInputs<Function, std::tuple<Tensors...>> {
  constexpr auto operator()(Graph& graph) const {
    const std::tuple inputs{ValueOf<Tensors>::declare(graph)...};
    return std::apply(Function{}, inputs);
  }
};

inline void time_graph(benchmark::State& state, Graph graph, const SessionOptions& options) {
  graph.set_weights(made_up_weights(graph));
  Work work{.bytes = weight_bytes_of(graph)};
  Vec<Array> inputs;
  const Ints next = next_outputs(graph);
  for (const NodeId id : graph.inputs()) {
    const Node& node = graph[id];
    if (!node.is_static())
      fail(ErrorKind::bad_input, "input '", node.name, "' needs fixed sizes to be timed");
    if (next[node.payload] >= 0) continue; // the session holds its state
    inputs.push_back(random_input(node.dtype, node.shape, id));
    work.bytes += inputs.back().bytes();
  }
  const Session session(graph, options);
  Profile profile;
  for (const Array& output : session.run(inputs, {}, &profile)) work.bytes += output.bytes();
  for (const ProfileEvent& step : profile) work.flops += step.flops;
  Vec<Array> outputs;
  time_work(state, work, options.pool != nullptr ? options.pool->threads : options.threads,
            [&] { session.run_into(inputs, outputs); });
}

} // namespace detail::inline TENON_ISA

inline namespace TENON_ISA {

// Each of these returns true, so that it can initialise a variable outside any function.

/// Times assigning what `function` returns, once for each case. A case is a `std::tuple` of the
/// operands' `Tensor` types, or a `Shape` if all are floats of that shape.
///
///     add_benchmark<Shape<16>, Shape<4096>>("square", [](const auto& a) { return a * a; });
template <class... Cases, class Function>
  requires(sizeof...(Cases) > 0)
bool add_benchmark(std::string_view name, Function function) {
  const auto add = [&](auto tensors) {
    detail::register_benchmark(detail::case_name(name, tensors), [=](benchmark::State& state) {
      detail::time_expression(state, function, tensors);
    });
  };
  (add(std::type_identity<typename detail::CaseTensors<Cases, Function, detail::AsTensor>::Type>{}),
   ...);
  return true;
}

/// Times a declared graph as a `Model`, once for each variant if any are given:
/// `add_benchmark("net", net)`.
template <Recipe Net, ModelOptions... Options>
bool add_benchmark(std::string_view name, Net /*net*/, Variant<Options>... variants) {
  if constexpr (sizeof...(Options) == 0)
    detail::register_benchmark(std::string(name), detail::time_model<Net, ModelOptions{}>);
  (detail::register_benchmark(detail::join(name, '/', variants.name),
                              detail::time_model<Net, Options>),
   ...);
  return true;
}

/// The same for the graph that `function` makes of each case's inputs. It captures nothing, and may
/// declare weights in its operands' `graph()`.
///
///     add_model_benchmark<Shape<8, 1000>>("softmax", [](auto x) { return softmax(x); });
template <class... Cases, class Function, ModelOptions... Options>
  requires(sizeof...(Cases) > 0)
bool add_model_benchmark(std::string_view name, Function /*function*/,
                         Variant<Options>... variants) {
  const auto add = [&]<class Tensors>(std::type_identity<Tensors> tensors) {
    add_benchmark(detail::case_name(name, tensors),
                  graph(detail::AppliedToInputs<Function, Tensors>{}), variants...);
  };
  (add(std::type_identity<typename detail::CaseTensors<Cases, Function, detail::AsValue>::Type>{}),
   ...);
  return true;
}

/// Times a graph in a `Session`: `add_benchmark("imported", graph, {.threads = 2})`.
inline bool add_benchmark(std::string_view name, const Graph& graph,
                          const SessionOptions& options = {}) {
  detail::register_benchmark(std::string(name), [graph, options](benchmark::State& state) {
    detail::time_graph(state, graph, options);
  });
  return true;
}

} // namespace TENON_ISA
} // namespace tenon::inline TENON_ABI
