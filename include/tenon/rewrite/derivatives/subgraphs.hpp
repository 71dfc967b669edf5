// Derivatives of the nodes that stand for a graph: branches and composites. The way back computes
// again whatever it needs from inside them.
#pragma once

#include <tenon/ops/control.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/rewrite/derivatives/backward.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Reverse mode: for each of `sources`, the gradient of the sum of `outputs`, each weighted by its
/// `seed`. It has no value where it is zero. Defined in sweep.hpp, after the rules that recur here.
template <class Deferred = void>
constexpr Vec<Var> pull_back(Span<Var> outputs, Span<Var> seeds, Span<Var> sources);

/// Marks, in addition, each floating-point node that depends on a marked one.
constexpr void mark_dependents(const Graph& graph, Vec<bool>& marks) {
  Vec<bool> is_reached = marks;
  for (NodeId id = 0; id < marks.size(); ++id) {
    const Node& node = graph[id];
    for (const NodeId operand : node.operands)
      is_reached[id] = is_reached[id] || (node.is(ops::result) ? is_reached : marks)[operand];
    marks[id] = is_reached[id] && is_floating(node.dtype);
  }
}

constexpr Var or_zeros(Var gradient, Var like) {
  return gradient.has_value() ? gradient : full_like(like, 0);
}

constexpr Vec<Var> picked(Span<Var> values, IntSpan positions) {
  Vec<Var> chosen;
  for (const Index position : positions) chosen.push_back(values[position]);
  return chosen;
}

constexpr Vec<Var> copy_inputs_of(const Graph& function, Graph& target) {
  Vec<Var> arguments;
  for (const NodeId id : function.inputs())
    arguments.push_back(add_subgraph_input(target, function[id].dtype, function[id].shape));
  return arguments;
}

/// `inline_graph`, after which new nodes carry `origin`.
constexpr Vec<Var> inline_at(std::string_view origin, Graph& target, const Graph& body,
                             Span<Var> inputs) {
  Vec<Var> outputs = inline_graph(target, body, inputs);
  target.set_origin(origin);
  return outputs;
}

/// From a function, which has no parameters, to one that takes its inputs and then a seed for each
/// of `outputs`, and gives the gradients of `inputs`.
template <class Deferred = void>
constexpr Graph pullback_of(const Graph& function, IntSpan inputs, IntSpan outputs) {
  Graph pullback = empty_subgraph(function);
  const Vec<Var> arguments = copy_inputs_of(function, pullback);
  const Vec<Var> results = picked(inline_graph(pullback, function, arguments), outputs);
  const Vec<Var> seeds = add_subgraph_inputs(pullback, results);
  const Vec<Var> sources = picked(arguments, inputs);
  const Vec<Var> gradients = pull_back<Deferred>(results, seeds, sources);
  for (Index i = 0; i < sources.size(); ++i)
    add_subgraph_outputs(pullback, {or_zeros(gradients[i], sources[i])});
  return without_dead_code(pullback);
}

namespace derivatives {

/// What to call a pullback with, for a node whose operands from `first` on go to its function.
struct Request {
  Ints inputs;
  Ints outputs;
  Vec<Var> operands; ///< the node's, then the seeds

  constexpr Request(const Backward& step, Index first) : operands(operands_of(step.result())) {
    for (Index i = first; i < step.count(); ++i)
      if (step.wants(i)) inputs.push_back(i - first);
    for (Index i = 0; i < step.result()->result_count; ++i) {
      if (!step.has_gradient(i)) continue;
      outputs.push_back(i);
      operands.push_back(step.gradient(i));
    }
  }
};

/// A recurrent layer is unrolled over a constant number of steps, so a large number is hidden from
/// it. It then expands to a loop.
constexpr Ints shape_for_expansion(Var node, Index operand) {
  constexpr Index most_unrolled = 512;
  Ints shape = node.operand(operand).shape();
  if (is_recurrent(*node->op) && operand == 0 && shape[0] > most_unrolled) shape[0] = unknown;
  return shape;
}

template <class Deferred> constexpr void through_expansion(Backward& step) {
  const Var node = step.result();
  const Request request(step, 0);
  Graph function = empty_subgraph(node.graph());
  function.set_origin(node->name);
  Vec<Var> arguments;
  for (Index i = 0; i < step.count(); ++i) {
    const Var operand = step.operand(i);
    arguments.push_back(
        add_subgraph_input(function, operand.dtype(), shape_for_expansion(node, i)));
    if (operand->is(ops::literal) && !step.wants(i))
      arguments[i] = internals(function).copy_literal(operand.graph()[operand.id()]);
    if (node->op->expands_only_when_static && !operand->is_static())
      fail(ErrorKind::unsupported, node->op->name, ": its derivative needs constant sizes");
  }
  add_subgraph_outputs(function, node->op->expand(arguments, step.attributes()));
  const Vec<Var> gradients =
      inline_at(node->name, node.graph(),
                pullback_of<Deferred>(function, request.inputs, request.outputs), request.operands);
  for (Index i = 0; i < gradients.size(); ++i) step.give(request.inputs[i], gradients[i]);
}

template <class Deferred> constexpr void through_branches(Backward& step) {
  Graph& graph = step.result().graph();
  const Request request(step, 1);
  Vec<Graph> branches;
  for (const Graph& branch : graph.subgraphs(graph[step.result().id()]))
    branches.push_back(pullback_of<Deferred>(branch, request.inputs, request.outputs));
  const Var gradients = graph.add(ops::if_else, request.operands, {}, branches);
  for (Index i = 0; i < request.inputs.size(); ++i)
    step.give(1 + request.inputs[i], gradients.result(i));
}

} // namespace derivatives
} // namespace tenon::inline TENON_ABI::detail
