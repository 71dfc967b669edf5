// Turns a function of one sample into one of a batch. Here a function is a graph without
// parameters, whose inputs and outputs are known by position.
//
// What the samples share is computed once. A node that has no rule runs in a loop over the samples,
// so every operator is batched correctly, custom ones included.
#pragma once

#include <tenon/ops/control.hpp>
#include <tenon/rewrite/batching/rules.hpp>

namespace tenon::inline TENON_ABI::detail::batching {

/// As `inline_graph`, for `size` samples at once.
constexpr Batch inline_batched(Graph& target, const Graph& function, const Batch& arguments,
                               Index size);

/// The subgraph for a batch. The flags say which inputs vary, and which outputs are to.
constexpr Graph batched_subgraph(const Graph& subgraph, Span<bool> inputs, Span<bool> outputs,
                                 Index size) {
  Graph batched = empty_subgraph(subgraph);
  Batch arguments;
  for (Index i = 0; i < inputs.size(); ++i) {
    const Node& input = subgraph[subgraph.inputs()[i]];
    Ints shape = input.shape;
    if (inputs[i]) shape.insert(0, size);
    arguments.push_back(add_subgraph_input(batched, input.dtype, shape), inputs[i]);
  }
  const Batch results = inline_batched(batched, subgraph, arguments, size);
  for (Index i = 0; i < outputs.size(); ++i)
    add_subgraph_outputs(batched,
                         {outputs[i] ? results.for_each_sample(i, size) : results.values[i]});
  return batched;
}

constexpr Vec<bool> varying_outputs(const Graph& subgraph, Span<bool> inputs) {
  const Vec<bool> nodes = varying_nodes(subgraph, inputs);
  Vec<bool> outputs;
  for (const Graph::Output& output : subgraph.outputs()) outputs.push_back(nodes[output.id]);
  return outputs;
}

constexpr Batch sample_by_sample(const Step& step) {
  const auto body = [&](Var sample, Span<Var> /*state*/, Span<Var> constants) {
    Graph& graph = sample.graph();
    Vec<Var> operands = constants;
    for (Index i = 0; i < operands.size(); ++i) {
      if (step.varies[i]) operands[i] = gather(operands[i], sample);
      // It may decide a shape.
      else if (step.values[i]->is(ops::literal))
        operands[i] = internals(graph).copy_literal(step.graph()[step.values[i].id()]);
    }
    graph.set_origin(step.node.name);
    Vec<Var> results = results_of(internals(graph).add_encoded(
        *step.node.op, operands, step.node.attributes, step.subgraphs));
    results.insert(0, graph.scalar(DType::boolean, true));
    return results;
  };
  return all_varying(loop(step.graph().scalar(DType::i64, step.size), {}, step.values, body));
}

/// For a condition that the samples share.
constexpr Batch of_branches(const Step& step) {
  const Span<bool> inputs = step.varies.span().from(1);
  Vec<bool> outputs = varying_outputs(step.subgraphs[0], inputs);
  const Vec<bool> otherwise = varying_outputs(step.subgraphs[1], inputs);
  for (Index i = 0; i < outputs.size(); ++i) outputs[i] = outputs[i] || otherwise[i];
  Vec<Graph> branches;
  for (const Graph& branch : step.subgraphs)
    branches.push_back(batched_subgraph(branch, inputs, outputs, step.size));
  return {results_of(step.graph().add(ops::if_else, step.values, {}, branches)), outputs};
}

/// For a loop that the samples begin alike. A body's input `i` is the node's operand `i + 1`, and
/// the next value of that state is the body's output `i`.
constexpr Batch of_loop(const Step& step) {
  const Graph& body = step.subgraphs[0];
  const Index carried = step.node.attributes.as<ops::Loop>().carried;
  Vec<bool> inputs = step.varies.span().from(1);
  Vec<bool> outputs;
  for (bool has_grown = true; has_grown;) {
    outputs = varying_outputs(body, inputs);
    has_grown = false;
    for (Index i = 1; i <= carried; ++i)
      if (outputs[i] && !inputs[i]) has_grown = inputs[i] = true;
  }
  if (outputs[0]) return sample_by_sample(step);

  Vec<Var> operands = step.values;
  for (Index i = 1; i <= carried; ++i) {
    outputs[i] = inputs[i];
    if (inputs[i]) operands[i + 1] = step.for_each_sample(i + 1, step.size);
  }
  const Graph batched = batched_subgraph(body, inputs, outputs, step.size);
  Batch results{
      results_of(step.graph().add(ops::loop, operands, ops::Loop{carried}, {&batched, 1})),
      outputs.span().from(1)};
  for (Index i = carried; i < results.values.size(); ++i) {
    Var& stack = results.values[i];
    if (results.varies[i]) stack = transpose(stack, concatenated({1, 0}, iota(2, stack.rank())));
  }
  return results;
}

constexpr Batch of_node(const Step& step) {
  const Node& node = step.node;
  if (const Var result = by_rule(step); result.has_value()) return all_varying(results_of(result));
  if (node.is(ops::shape_of)) return {{slice(shape_of(step.values[0]), 0, 1)}, {false}};
  if (node.is(ops::if_else) && !step.varies[0]) return of_branches(step);
  if (node.is(ops::loop) && !step.varies[0] && !step.varies[1]) return of_loop(step);
  return sample_by_sample(step);
}

constexpr Batch inline_batched(Graph& target, const Graph& function, const Batch& arguments,
                               Index size) {
  Copier copier(function, target);
  Vec<bool> varies = Vec<bool>::filled(function.size(), false);
  for (Index i = 0; i < arguments.values.size(); ++i) {
    copier.bind(function.inputs()[i], arguments.values[i]);
    varies[function.inputs()[i]] = arguments.varies[i];
  }
  copier.for_each_needed([&](NodeId id) {
    const Node& node = function[id];
    Vec<bool> flags;
    for (const NodeId operand : node.operands) flags.push_back(varies[operand]);
    if (!flags.contains(true)) return (void)copier.copy(id);
    const Batch results =
        of_node({{copier.operands(id), flags}, node, function.subgraphs(node), size});
    copier.bind_results(id, results.values);
    for (Index i = 0; i < results.varies.size(); ++i) varies[id + i] = results.varies[i];
  });
  Batch outputs;
  for (const Graph::Output& output : function.outputs())
    outputs.push_back(copier[output.id], varies[output.id]);
  return outputs;
}

} // namespace tenon::inline TENON_ABI::detail::batching
