// Branches and loops. Their subgraphs are closed: what they use from outside is an operand.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

/// The most that can be said of a shape that is either `a` or `b`, which have one rank.
constexpr Ints either_shape(IntSpan a, IntSpan b) {
  Ints shape = a;
  for (Index axis = 0; axis < a.size(); ++axis)
    if (a[axis] != b[axis]) shape[axis] = unknown;
  return shape;
}

constexpr const Node& output_of(const Graph& graph, Index i) {
  return graph[graph.outputs()[i].id];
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

/// What a scanned result is when the body never runs.
constexpr Ints empty_stack_shape(IntSpan item) {
  Ints shape{0};
  for (const Index extent : item) shape.push_back(is_symbolic(extent) ? 0 : extent);
  return shape;
}

/// The results of a loop that are not items.
constexpr bool infer_carried(Inference& in) {
  const Index carried = in.attributes.integer(0);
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
  const Index carried = in.attributes.integer(0);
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

template <Element T> T single_value(const Array& array, const char* what) {
  if (array.size() != 1) fail(what, " must have one element, but is ", describe(array.shape()));
  return array.get<T>(0);
}

inline Vec<Array> evaluate_if_else(const DynamicCall& call) {
  return call.run_subgraph(single_value<bool>(call.operands[0], "the condition") ? 0 : 1,
                           call.operands.from(1));
}

inline void check_limits(const RunLimits& limits, Index iteration) {
  if (iteration >= limits.max_loop_iterations)
    fail("the loop passed the limit of ", limits.max_loop_iterations, " iterations");
  if (limits.cancel != nullptr && limits.cancel->load()) fail("the run was cancelled");
}

/// A loop between its trips.
class LoopRun {
public:
  LoopRun(const Graph& body, Index carried, Span<Array> operands, const RunLimits& limits)
      : body_(body), carried_(carried), limits_(limits),
        trips_(single_value<Index>(operands[0], "the trip count")),
        condition_(single_value<bool>(operands[1], "the condition")), inputs_(operands.from(1)),
        items_(Vec<Vec<Items>>::filled(body.outputs().size() - 1 - carried, {})) {}

  bool goes_on() const { return condition_ && done_ < trips_; }
  Index trips_done() const { return done_; }
  /// The carried values and the constants.
  Span<Array> state() const { return inputs_.span().from(1); }

  /// How many more trips may start; an error if none may.
  Index allowed_trips() const {
    check_limits(limits_, done_);
    return lesser(trips_, limits_.max_loop_iterations) - done_;
  }

  /// Returns whether the carried values kept their shapes.
  bool run_trip(const DynamicCall& call) {
    check_limits(limits_, done_);
    inputs_[0] = Array::of<Index>({}, {done_});
    const Vec<Array> outputs = call.run_subgraph(0, inputs_);
    bool is_steady = true;
    for (Index i = 1; i <= carried_; ++i)
      is_steady = is_steady && outputs[i].shape() == inputs_[i].shape();
    advance(1, outputs[0], outputs.span().from(1), 0);
    return is_steady;
  }

  /// Takes the results of `count` trips that ran elsewhere. Their items are the first rows of
  /// stacks.
  void note_trips(Index count, const Array& condition, Span<Array> results) {
    advance(count, condition, results, 1);
  }

  Vec<Array> results() const {
    Vec<Array> results = state().first(carried_);
    for (Index i = 0; i < items_.size(); ++i)
      results.push_back(stacked(items_[i], output_of(body_, 1 + carried_ + i)));
    return results;
  }

private:
  struct Items {
    Array elements;
    Index count = 0;
    Index stack_axes = 0;

    IntSpan shape() const { return elements.shape().from(stack_axes); }
    Index bytes() const {
      return Index{sizeof(Items)} + buffer_alignment +
             count * product(shape()) * size_of(elements.dtype());
    }
  };

  void advance(Index count, const Array& condition, Span<Array> results, Index stack_axes) {
    condition_ = single_value<bool>(condition, "the condition");
    for (Index i = 0; i < carried_; ++i) inputs_[1 + i] = results[i];
    for (Index i = 0; i < items_.size(); ++i) {
      items_[i].push_back({results[carried_ + i], count, stack_axes});
      item_bytes_ += items_[i].back().bytes();
    }
    // Small blocks do not count toward the limit, but a loop can collect any number of them.
    require_free_memory(item_bytes_);
    done_ += count;
  }

  Array stacked(Span<Items> pieces, const Node& item) const {
    if (pieces.empty()) return {item.dtype, empty_stack_shape(item.shape)};
    const IntSpan shape = pieces[0].shape();
    Array stack = Array::uninitialized(item.dtype, concatenated({done_}, shape));
    Index row = 0;
    for (const Items& piece : pieces) {
      if (piece.shape() != shape)
        fail("iteration ", row, " gave ", describe(piece.shape()), " to be stacked on ",
             describe(shape));
      copy_elements(stack.view(), row * product(shape), piece.elements.view(), 0,
                    piece.count * product(shape));
      row += piece.count;
    }
    return stack;
  }

  const Graph& body_;
  Index carried_;
  const RunLimits& limits_;
  Index trips_;
  bool condition_;
  Index done_ = 0;
  Index item_bytes_ = 0;
  Vec<Array> inputs_; ///< of the body
  Vec<Vec<Items>> items_;
};

inline Vec<Array> evaluate_loop(const DynamicCall& call) {
  LoopRun loop(call.subgraphs[0], call.attributes.integer(0), call.operands, call.limits);
  while (loop.goes_on()) loop.run_trip(call);
  return loop.results();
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
inline constexpr Op if_else{.name = "if",
                            .kind = Op::Kind::dynamic,
                            .max_operands = Op::any_number,
                            .infer = detail::infer_if_else,
                            .evaluate = detail::evaluate_if_else};

/// (most trips, condition, carried..., constants...). The body takes (iteration, carried...,
/// constants...) and gives (condition, carried..., items...). The results are the last carried
/// values, then each item stacked along a new first axis.
inline constexpr Op loop{.name = "loop",
                         .kind = Op::Kind::dynamic,
                         .min_operands = 2,
                         .max_operands = Op::any_number,
                         .attributes = "carried",
                         .infer = detail::infer_loop,
                         .evaluate = detail::evaluate_loop};

} // namespace ops

/// Runs one branch. Each maps `Span<Var>` arguments to a `Vec<Var>`, and uses no other values.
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
  return detail::results_of(graph.add(ops::loop, operands, {state.size()}, {&subgraph, 1}));
}

} // namespace tenon::inline TENON_ISA
