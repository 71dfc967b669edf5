// The derivative of a loop is a loop that takes the trips from the last to the first.
#pragma once

#include <tenon/rewrite/derivatives/subgraphs.hpp>
#include <tenon/rewrite/derivatives/tape.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// Operands are numbered as in the loop node, where the state begins at 2; the body's inputs are
/// numbered one lower.
template <class Deferred> class ReversedLoop {
public:
  constexpr explicit ReversedLoop(Backward& step)
      : step_(step), graph_(step.result().graph()),
        body_(graph_.subgraphs(graph_[step.result().id()])[0]),
        carried_(step.attributes().as<ops::Loop>().carried) {
    find_moving_state();
    for (Index i = 2 + carried_; i < step.count(); ++i)
      if (step.wants(i)) (row_of(i) == no_node ? summed_ : by_row_).push_back(i);
    for (Index i = carried_; i < step.result()->result_count; ++i)
      if (step.has_gradient(i)) seeded_items_.push_back(i);
  }

  constexpr void give_gradients() {
    const Tape tape(step_.result(), body_);
    Vec<Var> operands{tape.trips, graph_.scalar(DType::boolean, true)};
    for (const Index i : moving_) operands.push_back(step_.gradient(i - 2));
    for (const Index i : summed_) operands.push_back(full_like(step_.operand(i), 0));
    const Index carried = operands.size() - 2;
    operands.push_back(squeeze(tape.trips - 1, {0}));
    operands.append(tape.records);
    for (const Index i : seeded_items_) operands.push_back(step_.gradient(i));
    operands.append(operands_of(step_.result()).span().from(2 + carried_));

    const Graph body = reversed_body(tape, operands.span().from(2));
    const Var results = graph_.add(ops::loop, operands, ops::Loop{carried}, {&body, 1});
    Index next = 0;
    for (const Index i : concatenated(moving_, summed_)) step_.give(i, results.result(next++));
    for (const Index i : by_row_) step_.give(i, in_rows(results.result(next++), i, tape.trips));
  }

private:
  constexpr NodeId input_for(Index operand) const { return body_.inputs()[operand - 1]; }

  /// The state that depends, after some number of trips, on a wanted operand.
  constexpr void find_moving_state() {
    Vec<bool> marks = Vec<bool>::filled(body_.size(), false);
    for (Index i = 2; i < step_.count(); ++i) marks[input_for(i)] = step_.wants(i);
    for (bool has_grown = true; has_grown;) {
      mark_dependents(body_, marks);
      has_grown = false;
      for (Index i = 2; i < 2 + carried_; ++i)
        if (marks[body_.outputs()[i - 1].id] && !marks[input_for(i)])
          has_grown = marks[input_for(i)] = true;
    }
    for (Index i = 2; i < 2 + carried_; ++i)
      if (marks[input_for(i)]) moving_.push_back(i);
  }

  /// The node that takes each trip's own row of a constant, if nothing else reads that constant.
  /// Its gradients are then stacked, where summing them would cost the square of the trips.
  constexpr NodeId row_of(Index operand) const {
    const Ints uses = count_uses(body_);
    const Ints wanted{input_for(operand), body_.inputs()[0]};
    if (uses[wanted[0]] != 1 || body_[wanted[1]].rank() != 0) return no_node;
    for (NodeId id = 0; id < body_.size(); ++id) {
      const Node& node = body_[id];
      if (uses[id] != 0 && node.is(ops::gather) && node.attributes.as<ops::Axis>().axis == 0 &&
          node.operands == wanted.span())
        return id;
    }
    return no_node;
  }

  constexpr Var in_rows(Var stack, Index operand, Var trips) const {
    const Var whole = step_.operand(operand);
    Vec<Var> shape = extents_between(whole, 0, whole.rank());
    const Var unread = shape[0] - trips;
    shape[0] = trips;
    const Var rows = flipped(reshape(stack, concat(shape, 0)), 0);
    return pad_axis(rows, 0, graph_.integers({0}), unread);
  }

  /// Declares the reversed body's inputs in the order of its operands.
  struct Inputs {
    Graph& body;
    Span<Var> operands;

    constexpr Vec<Var> next(Index count) {
      const Span<Var> taken = operands.first(count);
      operands = operands.from(count);
      return add_subgraph_inputs(body, taken);
    }
    /// For state, whose shape may be another on the next trip.
    constexpr Var next_like(const Node& node) {
      operands = operands.from(1);
      return add_subgraph_input(body, node.dtype, node.shape);
    }
  };

  constexpr Graph reversed_body(const Tape& tape, Span<Var> operands) const {
    Graph body = empty_subgraph(graph_);
    const Var countdown = add_subgraph_input(body, DType::i64, {});
    Inputs inputs{body, operands};
    Vec<Var> seeds;
    for (const Index i : moving_) seeds.push_back(inputs.next_like(body_[input_for(i)]));
    const Vec<Var> sums = inputs.next(summed_.size());
    const Var trip = inputs.next(1)[0] - countdown;
    Vec<Var> arguments = tape.state_at(trip, inputs.next(tape.records.size()));
    for (const Var stack : inputs.next(seeded_items_.size())) seeds.push_back(gather(stack, trip));
    arguments.insert(0, reshape(trip, body_[body_.inputs()[0]].shape));
    arguments.append(inputs.next(inputs.operands.size()));

    Vec<Var> gradients = pull_back_one_trip(arguments, seeds);
    for (Index i = 0; i < sums.size(); ++i)
      gradients[moving_.size() + i] = sums[i] + gradients[moving_.size() + i];
    add_subgraph_outputs(body, {body.scalar(DType::boolean, true)});
    add_subgraph_outputs(body, gradients);
    return without_dead_code(body);
  }

  /// The gradients of the moving state, the summed constants and the rows.
  constexpr Vec<Var> pull_back_one_trip(Span<Var> arguments, Span<Var> seeds) const {
    Copier copier(body_, arguments[0].graph());
    for (Index i = 0; i < arguments.size(); ++i) copier.bind(body_.inputs()[i], arguments[i]);
    copier.copy_needed();
    Vec<Var> outputs;
    for (const Index i : moving_) outputs.push_back(copier[body_.outputs()[i - 1].id]);
    for (const Index i : seeded_items_) outputs.push_back(copier[body_.outputs()[1 + i].id]);
    Vec<Var> sources;
    for (const Index i : concatenated(moving_, summed_)) sources.push_back(copier[input_for(i)]);
    for (const Index i : by_row_) sources.push_back(copier[row_of(i)]);
    Vec<Var> gradients = pull_back<Deferred>(outputs, seeds, sources);
    for (Index i = 0; i < sources.size(); ++i) gradients[i] = or_zeros(gradients[i], sources[i]);
    return gradients;
  }

  Backward& step_;
  Graph& graph_;
  const Graph body_; ///< a copy, as adding a loop moves the graph's subgraphs
  Index carried_;
  Ints moving_;       ///< state
  Ints summed_;       ///< constants
  Ints by_row_;       ///< constants
  Ints seeded_items_; ///< results
};

} // namespace tenon::inline TENON_ABI::detail::derivatives
