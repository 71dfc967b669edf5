#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/eval/loop_layout.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

TENON_DECL void check_inputs(const Graph& graph, Span<Array> inputs) {
  const IntSpan ids = graph.inputs();
  if (inputs.size() > ids.size())
    fail(ErrorKind::bad_input, "the model has ", ids.size(), " inputs, but ", inputs.size(),
         " were given");
  for (Index i = 0; i < ids.size(); ++i) {
    const Node& input = graph[ids[i]];
    if (i >= inputs.size() || !inputs[i].has_value())
      fail(ErrorKind::bad_input, "input '", input.name, "' (", type_text(graph, input),
           ") is missing");
    if (inputs[i].dtype() != input.dtype || !may_equal(inputs[i].shape(), input.shape))
      fail(ErrorKind::bad_input, "input '", input.name, "' is ",
           describe(inputs[i].dtype(), inputs[i].shape()), ", but the model needs ",
           type_text(graph, input));
  }
  struct Binding {
    Index symbol;
    Index extent;
    std::string_view input;

    /// Whether `other` is this size, or one that is broadcast to it, and yet does not fit.
    bool contradicts(const Binding& other) const {
      if (extent == other.extent) return false;
      return symbol == other.symbol ||
             (other.extent != 1 && broadcast_symbols(symbol, other.symbol) == symbol);
    }
  };
  Vec<Binding> bindings;
  for (Index i = 0; i < ids.size(); ++i) {
    const Node& input = graph[ids[i]];
    for (Index axis = 0; axis < input.rank(); ++axis) {
      const Binding now{input.shape[axis], inputs[i].shape()[axis], input.name};
      if (!is_symbolic(now.symbol) || now.symbol == unknown) continue;
      bool is_new = true;
      for (const Binding& earlier : bindings) {
        is_new = is_new && earlier.symbol != now.symbol;
        if (earlier.contradicts(now) || now.contradicts(earlier))
          fail(ErrorKind::bad_input, "inputs disagree on dimension '",
               graph.symbol_name(now.symbol), "': it is ", earlier.extent, " in '", earlier.input,
               "' and ", now.extent, " in '", now.input, "'");
      }
      if (is_new) bindings.push_back(now);
    }
  }
}

TENON_DECL void check_rank(const Node& node, const Array& value) {
  if (value.rank() != node.rank())
    fail(ErrorKind::bad_input, "an output is ", describe(value.dtype(), value.shape()),
         " for these inputs, but what was built on it needs rank ", node.rank());
}

TENON_DECL const Array& bound_value(const Graph& graph, const Node& parameter) {
  const Array& value = graph.value_of(parameter);
  if (!value.has_value()) fail(ErrorKind::bad_input, "weight '", parameter.name, "' has no value");
  return value;
}

TENON_DECL Array literal_value(const Node& literal) {
  Array value = Array::uninitialized(literal.dtype, literal.shape);
  visit_dtype(literal.dtype, [&]<class T>(T) {
    T* element = static_cast<T*>(value.data());
    for (const Index word : literal.attributes.as<ops::Literal>().bits)
      *element++ = from_word<T>(word);
  });
  return value;
}

TENON_DECL Ints words_of(const Array& value) {
  Ints words;
  visit_dtype(value.dtype(), [&]<class T>(T) {
    for (const T element : value.values<T>()) words.push_back(to_word(element));
  });
  return words;
}

TENON_DECL Var make_literal(Graph& graph, const Array& value) {
  return internals(graph).literal_from_words(value.dtype(), value.shape(), words_of(value));
}

TENON_DECL Var instantiate(Graph& scratch, const Graph& owner, const Node& node,
                           Span<Array> operands) {
  Vec<Var> stand_ins;
  for (Index i = 0; i < operands.size(); ++i)
    stand_ins.push_back(node.op->decides_shape(i)
                            ? make_literal(scratch, operands[i])
                            : scratch.input(Text(i), operands[i].dtype(), operands[i].shape()));
  return blaming_input([&] {
    return internals(scratch).add_encoded(*node.op, stand_ins, node.attributes,
                                          owner.subgraphs(node));
  });
}

class ReferenceCall final : public DynamicCall {
public:
  Vec<Array> run_subgraph(int index, Span<Array> inputs) const override {
    return evaluate(subgraphs[index], inputs, limits);
  }
};

inline Vec<Array> evaluate_primitive(const Node& node, Var instance, Span<Array> operands,
                                     const RunLimits& limits) {
  Vec<Array> results;
  for (const Var result : results_of(instance))
    results.push_back(Array::uninitialized(
        result.dtype(), permuted(result.shape(), loop_order(*node.op, result.rank()))));
  Vec<Array> arranged;
  for (const Array& operand : operands) arranged.push_back(in_loop_order(*node.op, operand));
  const auto views_of = [](Span<Array> arrays) {
    Vec<ArrayView> views;
    for (const Array& array : arrays) views.push_back(array.view());
    return views;
  };
  const Cancellation cancellation = limits.cancellation();
  node.op->reference({views_of(arranged), views_of(results), node.attributes, &cancellation});
  for (Array& result : results) result = in_graph_order(*node.op, result);
  return results;
}

inline Vec<Array> evaluate_composite(const Node& node, Var instance, Span<Array> operands,
                                     const RunLimits& limits) {
  Graph& scratch = instance.graph();
  for (const Var result : node.op->expand(operands_of(instance), node.attributes))
    scratch.output("", result);
  Vec<Array> inputs;
  for (Index i = 0; i < operands.size(); ++i)
    if (!node.op->decides_shape(i)) inputs.push_back(operands[i]);
  return evaluate(scratch, inputs, limits);
}

TENON_DECL Vec<Array> evaluate_node(const Graph& graph, const Node& node, Span<Array> operands,
                                    const RunLimits& limits) {
  if (node.op->kind != Op::Kind::primitive && node.op->kind != Op::Kind::composite) {
    ReferenceCall call;
    return evaluate_dynamic(graph, node, operands, limits, call);
  }
  Graph scratch;
  const Var instance = instantiate(scratch, graph, node, operands);
  if (instance->is(ops::literal)) return {literal_value(scratch[instance.id()])};
  if (node.op->kind == Op::Kind::primitive)
    return evaluate_primitive(node, instance, operands, limits);
  return evaluate_composite(node, instance, operands, limits);
}

TENON_DECL Vec<Array> evaluate_dynamic(const Graph& graph, const Node& node, Span<Array> operands,
                                       const RunLimits& limits, DynamicCall& call) {
  // A subgraph checks its own inputs.
  if (Graph scratch; node.subgraph_count == 0) instantiate(scratch, graph, node, operands);
  call.operands = operands;
  call.attributes = node.attributes;
  call.subgraphs = graph.subgraphs(node);
  call.limits = limits;
  return node.op->evaluate(call);
}

TENON_DECL Var fold_literals(Var value) {
  Graph& graph = value.graph();
  const Node node = graph[value.id()];
  if (node.op->kind == Op::Kind::leaf || node.result_count != 1 || node.subgraph_count != 0 ||
      !node.is_static() || node.size() > max_traced_size)
    return value;
  for (const NodeId operand : node.operands)
    if (!graph[operand].is(ops::literal)) return value;
  Vec<Array> operands;
  for (const NodeId operand : node.operands) operands.push_back(literal_value(graph[operand]));
  is_accepted([&] { value = make_literal(graph, evaluate_node(graph, node, operands)[0]); });
  return value;
}

} // namespace detail

TENON_DECL Vec<Array> evaluate(const Graph& graph, Span<Array> inputs, const RunLimits& limits) {
  detail::check_inputs(graph, inputs);
  Ints uses = detail::count_uses(graph);
  Vec<Array> values = Vec<Array>::filled(graph.size(), {});
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0) continue;
    if (node.is(ops::input)) values[id] = inputs[node.payload];
    if (node.is(ops::param)) values[id] = detail::bound_value(graph, node);
    if (node.is(ops::literal)) values[id] = detail::literal_value(node);
    if (node.op->kind == Op::Kind::leaf) continue;
    limits.cancellation().check();
    Vec<Array> operands;
    for (const NodeId operand : node.operands) {
      detail::check_rank(graph[operand], values[operand]);
      operands.push_back(values[operand]);
      if (--uses[operand] == 0) values[operand] = {};
    }
    const Vec<Array> results =
        detail::with_context([&] { return detail::describe(node); },
                             [&] { return detail::evaluate_node(graph, node, operands, limits); });
    for (Index i = 0; i < node.result_count; ++i) values[id + i] = results[i];
  }
  limits.cancellation().check();
  // An output must not share its elements with an input or a weight.
  Vec<Array> outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(values[output.id].clone());
  return outputs;
}

} // namespace tenon::inline TENON_ABI
