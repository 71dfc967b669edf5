// Runs a loop again, keeping the state that each trip began with.
#pragma once

#include <tenon/rewrite/derivatives/shaping.hpp>
#include <tenon/rewrite/derivatives/subgraphs.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// States are stacked. One whose shape may change from trip to trip is flattened and padded to the
/// largest size that it reaches, which takes one more run to find, and its shapes are kept too.
class Tape {
public:
  constexpr Tape(Var loop, const Graph& body) : loop_(loop), body_(body) {
    const Index carried = loop->attributes.as<ops::Loop>().carried;
    for (Index i = 0; i < carried; ++i) {
      const IntSpan shape = body[body.inputs()[1 + i]].shape;
      if (shape.contains(unknown)) changing_.push_back(i);
    }
    const Vec<Var> stacks = rerun(largest_sizes(), [&](Span<Var> inputs, Span<Var> sizes) {
      Vec<Var> items = inputs.first(1 + carried);
      for (Index i = 0; i < changing_.size(); ++i) {
        Var& state = items[1 + changing_[i]];
        const Var shape = shape_of(state);
        const Var spare = sizes[i] - element_count(state);
        state = pad_axis(reshape(state, {-1}), 0, state.graph().integers({0}), spare);
        items.push_back(shape);
      }
      return items;
    });
    trips = extent_of(stacks[0], 0);
    records = stacks.span().from(1);
  }

  Var trips;        ///< a list of one int64
  Vec<Var> records; ///< to be passed into the loop that reads them

  /// The state before `trip`; `passed` stands for `records`.
  constexpr Vec<Var> state_at(Var trip, Span<Var> passed) const {
    Vec<Var> state;
    const Index carried = passed.size() - changing_.size();
    for (const Var record : passed.first(carried)) state.push_back(gather(record, trip));
    for (Index i = 0; i < changing_.size(); ++i) {
      const Var shape = gather(passed[carried + i], trip);
      const Var start = trip.graph().integers({0});
      Var& value = state[changing_[i]];
      value = reshape(slice_between(value, start, prod(shape, {0}, Reduced::keep), {0}), shape);
    }
    return state;
  }

private:
  constexpr Vec<Var> largest_sizes() const {
    if (changing_.empty()) return {};
    Vec<Var> sizes = rerun({}, [&](Span<Var> inputs, Span<Var> /*extras*/) {
      Vec<Var> counts;
      for (const Index i : changing_) counts.push_back(element_count(inputs[1 + i]));
      return counts;
    });
    for (Var& size : sizes) size = amax(size, {0});
    return sizes;
  }

  /// Stacks what `collect` makes of the body's inputs and of `extras`, in place of the loop's
  /// items.
  template <class Collect>
  constexpr Vec<Var> rerun(Span<Var> extras, const Collect& collect) const {
    const Index carried = loop_->attributes.as<ops::Loop>().carried;
    Graph body = empty_subgraph(body_);
    const Vec<Var> inputs = copy_inputs_of(body_, body);
    const Vec<Var> inner_extras = add_subgraph_inputs(body, extras);
    add_subgraph_outputs(body, inline_graph(body, body_, inputs).span().first(1 + carried));
    add_subgraph_outputs(body, collect(inputs, inner_extras));
    Vec<Var> operands = operands_of(loop_);
    operands.append(extras);
    const Graph lean = without_dead_code(body);
    const Var again = loop_.graph().add(ops::loop, operands, ops::Loop{carried}, {&lean, 1});
    return results_of(again).span().from(carried);
  }

  Var loop_;
  const Graph& body_;
  Ints changing_;
};

} // namespace tenon::inline TENON_ABI::detail::derivatives
