// Runs a loop, one subgraph call at a time.
#pragma once

#include <tenon/ops/loop_results.hpp>
#include <tenon/ops/loops.hpp>

namespace tenon::inline TENON_ABI::detail {

template <Element T> T single_value(const Array& array, const char* what) {
  if (array.size() != 1)
    fail(ErrorKind::bad_input, what, " must have one element, but is ", describe(array.shape()));
  return array.get<T>(0);
}

inline void check_limits(const RunLimits& limits, Index iteration) {
  if (iteration >= limits.max_loop_iterations)
    fail(ErrorKind::cancelled, "the loop passed the limit of ", limits.max_loop_iterations,
         " iterations");
  limits.cancellation().check();
}

inline void require_stackable(IntSpan item, IntSpan earlier, Index iteration) {
  if (item != earlier)
    fail(ErrorKind::bad_input, "iteration ", iteration, " gave ", describe(item),
         " to be stacked on ", describe(earlier));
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

  /// Those of the body, for the next trip.
  Span<Array> next_inputs() {
    inputs_[0] = Array::of<Index>({}, {done_});
    return inputs_;
  }

  /// Returns whether the carried values kept their shapes.
  bool run_trip(const DynamicCall& call) {
    check_limits(limits_, done_);
    const Vec<Array> outputs = call.run_subgraph(0, next_inputs());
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
    if (done_ == 0 && !items_.empty()) results.append(empty_stacks());
    for (Index i = 0; done_ > 0 && i < items_.size(); ++i) results.push_back(stacked(items_[i]));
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

  /// With no trip to show the sizes of the items, the body's shape rules give them.
  Vec<Array> empty_stacks() const {
    Graph sized = body_.empty_like();
    internals(sized).record_faults();
    Vec<Var> inputs{sized.input("trip", DType::i64, {})};
    for (const Array& value : state()) {
      Ints words;
      const bool is_small = is_traceable(value.dtype(), value.shape());
      for (Index i = 0; is_small && i < value.size(); ++i) words.push_back(value.get<Index>(i));
      inputs.push_back(
          is_small ? internals(sized).literal_from_words(value.dtype(), value.shape(), words)
                   : sized.input(Text(inputs.size()), value.dtype(), value.shape()));
    }
    const Vec<Var> outputs = inline_graph(sized, body_, inputs);
    Vec<Array> stacks;
    for (Index i = 1 + carried_; i < outputs.size(); ++i) {
      // A body that does not fit these sizes is no fault, as it never runs.
      const Node& item = fault_of(sized).empty() ? sized[outputs[i].id()] : output_of(body_, i);
      stacks.push_back({item.dtype, empty_stack_shape(item.shape)});
    }
    return stacks;
  }

  Array stacked(Span<Items> pieces) const {
    const IntSpan shape = pieces[0].shape();
    Array stack = Array::uninitialized(pieces[0].elements.dtype(), concatenated({done_}, shape));
    Index row = 0;
    for (const Items& piece : pieces) {
      require_stackable(piece.shape(), shape, row);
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

} // namespace tenon::inline TENON_ABI::detail
