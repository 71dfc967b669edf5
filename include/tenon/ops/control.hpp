// Branches and loops. Their subgraphs are closed: what they use from outside is an operand.
#pragma once

#include <tenon/ops/loop_results.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

TENON_DECL Vec<Array> evaluate_if_else(const DynamicCall& call);
TENON_DECL Vec<Array> evaluate_loop(const DynamicCall& call);

/// The most that can be said of a shape that is either `a` or `b`, which have one rank.
constexpr Ints either_shape(IntSpan a, IntSpan b) {
  Ints shape = a;
  for (Index axis = 0; axis < a.size(); ++axis)
    if (a[axis] != b[axis]) shape[axis] = unknown;
  return shape;
}

constexpr bool is_single(const Node& node, DType dtype) {
  return node.dtype == dtype && may_equal(node.size(), 1);
}

/// Checks that the last inputs of `body` can take the operands from `first` on.
constexpr bool require_arguments(Inference& in, const Graph& body, Index first, Index own_inputs) {
  if (!in.require(body.inputs().size() == own_inputs + in.count() - first,
                  "subgraph takes other operands"))
    return false;
  for (Index i = first; i < in.count(); ++i) {
    const Node& input = body[body.inputs()[own_inputs + i - first]];
    if (!in.require(input.dtype == in[i].dtype && may_equal(input.shape, in[i].shape),
                    "subgraph takes other operands"))
      return false;
  }
  return true;
}

constexpr void infer_if_else(Inference& in) {
  if (!in.require(in.subgraphs.size() == 2, "needs two branches") ||
      !in.require(is_single(in[0], DType::boolean), "condition must be one bool") ||
      !require_arguments(in, in.subgraphs[0], 1, 0) ||
      !require_arguments(in, in.subgraphs[1], 1, 0) ||
      !in.require(in.subgraphs[0].outputs().size() == in.subgraphs[1].outputs().size(),
                  "branches differ in result count"))
    return;
  for (Index i = 0; i < in.subgraphs[0].outputs().size(); ++i) {
    const Node& a = output_of(in.subgraphs[0], i);
    const Node& b = output_of(in.subgraphs[1], i);
    if (!in.require(a.dtype == b.dtype && a.rank() == b.rank(), "branches differ in type or rank"))
      return;
    in.result(a.dtype, either_shape(a.shape, b.shape));
  }
}

constexpr bool require_loop_signature(Inference& in, Index carried) {
  if (!in.require(in.subgraphs.size() == 1, "needs one body")) return false;
  const Graph& body = in.subgraphs[0];
  return in.require(is_single(in[0], DType::i64), "trip count must be one int64") &&
         in.require(is_single(in[1], DType::boolean), "condition must be one bool") &&
         require_arguments(in, body, 2, 1) &&
         in.require(carried >= 0 && carried <= in.count() - 2 && carried < body.outputs().size(),
                    "body gives too few results") &&
         in.require(is_single(output_of(body, 0), DType::boolean), "condition must be one bool");
}

/// The results of a loop that are not items.
constexpr bool infer_carried(Inference& in) {
  const Index carried = in.attributes.as<ops::Loop>().carried;
  if (!require_loop_signature(in, carried)) return false;
  const Graph& body = in.subgraphs[0];
  for (Index i = 0; i < carried; ++i) {
    const Node& next = output_of(body, 1 + i);
    if (!in.require(next.dtype == in[2 + i].dtype &&
                        may_equal(next.shape, body[body.inputs()[1 + i]].shape),
                    "body changes a carried type"))
      return false;
    in.result(next.dtype, either_shape(in[2 + i].shape, next.shape));
  }
  return true;
}

constexpr void infer_loop(Inference& in) {
  if (!infer_carried(in)) return;
  const Index carried = in.attributes.as<ops::Loop>().carried;
  const Graph& body = in.subgraphs[0];
  const bool never_breaks = in[1].has_integers() && in[1].traced[0] != 0 &&
                            output_of(body, 0).has_integers() && output_of(body, 0).traced[0] != 0;
  Index trips = never_breaks && in[0].is_traced ? in[0].traced[0] : unknown;
  if (!is_symbolic(trips)) trips = trips > Index{1} << 24 ? unknown : greater_of<Index>(trips, 0);
  for (Index i = 1 + carried; i < body.outputs().size(); ++i) {
    const Node& item = output_of(body, i);
    Ints shape = concatenated({trips}, item.shape);
    if (trips <= 0) shape = either_shape(shape, empty_stack_shape(item.shape));
    shape[0] = trips;
    in.result(item.dtype, shape);
  }
}

/// A graph with no nodes, to become a subgraph of `parent`.
constexpr Graph empty_subgraph(const Graph& parent) {
  Graph subgraph = parent.empty_like();
  subgraph.metadata.clear();
  return subgraph;
}

/// Subgraphs' inputs and outputs are known by position, and named for it.
constexpr Var add_subgraph_input(Graph& subgraph, DType dtype, IntSpan shape) {
  return subgraph.input(Text("in", subgraph.inputs().size()), dtype, shape);
}
constexpr void add_subgraph_outputs(Graph& subgraph, Span<Var> values) {
  for (const Var value : values) subgraph.output(Text("out", subgraph.outputs().size()), value);
}

constexpr Vec<Var> add_subgraph_inputs(Graph& subgraph, Span<Var> like) {
  Vec<Var> inputs;
  for (const Var value : like)
    inputs.push_back(add_subgraph_input(subgraph, value.dtype(), value.shape()));
  return inputs;
}

} // namespace detail

namespace ops {

/// (condition, arguments...). Both subgraphs, then and else, take all the arguments.
inline constexpr Op if_else = detail::built_in({.name = "if",
                                                .kind = Op::Kind::dynamic,
                                                .max_operands = Op::any_number,
                                                .infer = detail::infer_if_else,
                                                .evaluate = detail::evaluate_if_else});

/// (most trips, condition, carried..., constants...). The body takes (iteration, carried...,
/// constants...) and gives (condition, carried..., items...). The results are the last carried
/// values, then each item stacked along a new first axis.
inline constexpr Op loop = detail::built_in({.name = "loop",
                                             .kind = Op::Kind::dynamic,
                                             .min_operands = 2,
                                             .max_operands = Op::any_number,
                                             .attributes = fields_of<Loop>,
                                             .infer = detail::infer_loop,
                                             .evaluate = detail::evaluate_loop});

} // namespace ops

/// Runs one branch. Each maps `Span<Var>` arguments to a `Vec<Var>`, and uses no other values.
///
///     if_else(condition, {x}, [](Span<Var> in) { return Vec<Var>{in[0] + 1}; },
///             [](Span<Var> in) { return Vec<Var>{in[0] - 1}; })
template <class Then, class Else>
constexpr Vec<Var> if_else(Var condition, Span<Var> arguments, const Then& then_branch,
                           const Else& else_branch) {
  Graph& graph = condition.graph();
  Vec<Graph> branches{detail::empty_subgraph(graph), detail::empty_subgraph(graph)};
  detail::add_subgraph_outputs(branches[0],
                               then_branch(detail::add_subgraph_inputs(branches[0], arguments)));
  detail::add_subgraph_outputs(branches[1],
                               else_branch(detail::add_subgraph_inputs(branches[1], arguments)));
  Vec<Var> operands{condition};
  operands.append(arguments);
  return detail::results_of(graph.add(ops::if_else, operands, {}, branches));
}

/// Calls `body(Var iteration, Span<Var> state, Span<Var> constants)` at most `max_trips` times. It
/// uses no other values, and returns a `Vec<Var>`: whether to go on, the next state in the same
/// shapes, and any items to collect. The results are the last state, then the items stacked.
///
///     loop(trips, {x}, {}, [](Var, Span<Var> state, Span<Var>) {
///       return Vec<Var>{amax(state[0]) > 2, state[0] / 2};
///     })
template <class Body>
constexpr Vec<Var> loop(Var max_trips, Span<Var> state, Span<Var> constants, const Body& body) {
  Graph& graph = max_trips.graph();
  Graph subgraph = detail::empty_subgraph(graph);
  const Var iteration = detail::add_subgraph_input(subgraph, DType::i64, {});
  const Vec<Var> inner_state = detail::add_subgraph_inputs(subgraph, state);
  const Vec<Var> inner_constants = detail::add_subgraph_inputs(subgraph, constants);
  detail::add_subgraph_outputs(subgraph, body(iteration, inner_state, inner_constants));
  Vec<Var> operands{max_trips, graph.scalar(DType::boolean, true)};
  operands.append(state);
  operands.append(constants);
  return detail::results_of(
      graph.add(ops::loop, operands, ops::Loop{state.size()}, {&subgraph, 1}));
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/control.ipp>
#endif
