// An imported model behind a typed signature.
#pragma once

#include <tuple>

#include <tenon/exec/session/session.hpp>
#include <tenon/expr/tensor.hpp>
#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct WantedType {
  DType dtype;
  IntSpan shape;
};

inline void check_port(const char* kind, std::string_view name, const Graph& graph, NodeId id,
                       WantedType wanted) {
  if (graph[id].dtype != wanted.dtype || !may_equal(graph[id].shape, wanted.shape))
    fail(ErrorKind::bad_input, kind, " '", name, "' is ", type_text(graph, graph[id]),
         ", but the signature says ", describe(wanted.dtype, wanted.shape));
}

/// `graph` for inputs of exactly these types, once it is found to give such outputs.
inline Graph bind_signature(const Graph& given, Span<WantedType> inputs, Span<WantedType> outputs) {
  const Graph graph = with_state_last(given);
  const Index states = state_count(graph);
  if (inputs.size() + states != graph.inputs().size() ||
      outputs.size() + states != graph.outputs().size())
    fail(ErrorKind::bad_input, "the model has ", graph.inputs().size() - states, " inputs and ",
         graph.outputs().size() - states, " outputs, but the signature has ", inputs.size(),
         " and ", outputs.size());
  Graph bound = graph.empty_like();
  Vec<Var> arguments;
  for (Index i = 0; i < inputs.size(); ++i) {
    const NodeId id = graph.inputs()[i];
    check_port("input", graph[id].name, graph, id, inputs[i]);
    arguments.push_back(bound.input(graph[id].name, inputs[i].dtype, inputs[i].shape));
  }
  for (const NodeId id : graph.inputs().from(inputs.size()))
    arguments.push_back(bound.input(graph[id].name, graph[id].dtype, graph[id].shape));
  const Vec<Var> results = blaming_input([&] { return inline_graph(bound, graph, arguments); });
  for (Index i = 0; i < outputs.size(); ++i) {
    check_port("output", graph.outputs()[i].name, bound, results[i].id(), outputs[i]);
    bound.output(graph.outputs()[i].name, results[i]);
  }
  for (Index i = outputs.size(); i < results.size(); ++i)
    bound.output(graph.outputs()[i].name, results[i]);
  return bound;
}

} // namespace detail

template <class Signature> class TypedSession;

/// A `Session` that is called with tensors; several outputs are a `std::tuple`. The signature is
/// checked against the graph at construction, and against each call by the compiler. Only an output
/// whose size depends on data can still turn out not to fit.
///
///     const TypedSession<Tensor<float, 1, 10>(Tensor<float, 1, 784>)> classify(graph);
///     const Tensor<float, 1, 10> scores = classify(image);
template <class... Outputs, class... Inputs> class TypedSession<std::tuple<Outputs...>(Inputs...)> {
public:
  explicit TypedSession(const Graph& graph, const SessionOptions& options = {})
      : session_(detail::bind_signature(
                     graph, {{dtype_of<typename Inputs::value_type>, Inputs::shape}...},
                     {{dtype_of<typename Outputs::value_type>, Outputs::shape}...}),
                 options) {}

  std::tuple<Outputs...> operator()(const Inputs&... inputs) const {
    const Vec<Array> results = session_.run({inputs.array()...});
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple<Outputs...>(to_tensor<Outputs>(results[I])...);
    }(std::index_sequence_for<Outputs...>{});
  }

private:
  template <class Output> static Output to_tensor(const Array& array) {
    if (array.shape() != Output::shape)
      detail::fail(ErrorKind::bad_input, "an output is ", detail::describe(array.shape()),
                   ", but the signature says ", detail::describe(Output::shape));
    Output tensor;
    std::memcpy(tensor.data(), array.data(), static_cast<std::size_t>(array.bytes()));
    return tensor;
  }

  Session session_;
};

template <class T, Index... Extents, class... Inputs>
class TypedSession<Tensor<T, Extents...>(Inputs...)>
    : TypedSession<std::tuple<Tensor<T, Extents...>>(Inputs...)> {
  using Base = TypedSession<std::tuple<Tensor<T, Extents...>>(Inputs...)>;

public:
  using Base::Base;

  Tensor<T, Extents...> operator()(const Inputs&... inputs) const {
    return std::get<0>(Base::operator()(inputs...));
  }
};

} // namespace tenon::inline TENON_ABI
