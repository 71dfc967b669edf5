// Signals that arrive a block at a time, and the state that lets a block see what came before.
//
// Positions count a signal's steps from the start of the stream, across blocks. Element `i` of the
// whole tensor is at position `i + delay`, and what lies before it is of no meaning. All state but
// an LSTM's cell is a sliding window, so a caller may end a block early by sliding less far.
#pragma once

#include <numeric>

#include <tenon/ir/stream_layout.hpp>
#include <tenon/ops/pad.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/ops/state.hpp>

namespace tenon::inline TENON_ABI::detail::streaming {

/// One block of a tensor that has a time axis.
struct Signal {
  Var value = {};
  Index axis = 0;
  Index delay = 0;
  bool is_clean = false; ///< whether the positions before `delay` are known to hold zeros

  /// Padding at the start that has yet to be made, or if negative, steps to be dropped. A window
  /// that follows finds padding in its history, where it costs no delay.
  Index lead = 0;
  PadMode mode = PadMode::constant;
  Var fill = {}; ///< no value for zero

  constexpr bool has_value() const { return value.has_value(); }
  constexpr Index steps() const { return value.extent(axis); }
  constexpr bool pads_with_zeros() const { return mode == PadMode::constant && !fill.has_value(); }
};

constexpr Ints with_extent(Ints shape, Index axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

/// A list as a tensor that broadcasts along that axis of `like`.
constexpr Var along_axis(Var list, Index axis, Var like) {
  return reshape(list, with_extent(Ints::filled(like.rank() - axis, 1), 0, list.extent(0)));
}

constexpr Var cut(Var x, Index axis, Index start, Index count) {
  return count == x.extent(axis) ? x : slice(x, axis, start, start + count);
}

class Timeline {
public:
  constexpr Timeline(Graph& target, Index block) : graph_(target), block_(block), periods_(block) {}

  /// Into how many equal parts a block can be cut, with whole steps of every signal in each.
  constexpr Index periods() const { return periods_; }
  constexpr void note_steps(Index steps) { periods_ = std::gcd(periods_, steps); }

  constexpr Var new_state(DType dtype, IntSpan shape, std::string_view suffix = {}) {
    Text name;
    do name = Text("state.", states_++, suffix);
    while (graph_.find(name) != no_node);
    return state(graph_, name, dtype, shape);
  }

  constexpr Var count_to(Index count) const { return range(graph_.integers({count})); }

  /// The position, as a list of one, at which this block starts for signals of so many steps.
  constexpr Var start(Index steps) {
    for (const Counter& counter : counters_)
      if (counter.steps == steps) return counter.start;
    const Var start = new_state(DType::i64, {1});
    slide_over(start, start + (count_to(steps) + 1), 0);
    counters_.push_back({steps, start});
    return start;
  }

  /// Which element of the whole tensor each of the block's steps is.
  constexpr Var indices(const Signal& x) {
    const Var first = start(x.steps());
    return first + (count_to(x.steps()) - x.delay);
  }

  /// How many steps of such a signal are real in this block, as a list of one.
  constexpr Var real_steps(Index steps) {
    if (!idle_.has_value()) {
      idle_ = state(graph_, idle_steps_name, DType::i64, {1});
      update(idle_, graph_.integers({0}));
    }
    return (block_ - idle_) * steps / block_;
  }

  /// The block with `before` in every place before the signal's first element.
  constexpr Var cleaned(const Signal& x, double before = 0) {
    if ((x.is_clean && before == 0) || x.delay == 0) return x.value;
    const Var has_begun = along_axis(indices(x) >= 0, x.axis, x.value);
    return where(has_begun, x.value, graph_.scalar(x.value.dtype(), before));
  }

  /// Exactly the steps that this block's windows cover, padding included, and the delay of what is
  /// computed from them. `stride` divides the block.
  constexpr Signal framed(const Signal& x, Index reach, Index stride) {
    Index lateness = greater_of<Index>(x.delay + reach - stride - x.lead, 0);
    // Such padding is made of elements that must have arrived.
    if (x.lead > 0 && x.mode != PadMode::constant)
      lateness =
          greater_of(lateness, x.delay + (x.mode == PadMode::reflect ? x.lead : 0) - (stride - 1));
    const Index delay = ceil_div(lateness, stride);
    return {read(x, x.lead - x.delay + delay * stride, x.steps() - stride + reach), x.axis, delay};
  }

  /// With its padding made.
  constexpr Signal settled(const Signal& x) { return x.lead == 0 ? x : framed(x, 1, 1); }

  /// A settled signal with a delay that is no less than its own.
  constexpr Signal delayed(const Signal& x, Index delay) {
    return {read(x, delay - x.delay, x.steps()), x.axis, delay, x.is_clean || x.delay == 0};
  }

  /// With so many more elements of that value before it.
  constexpr Signal padded(Signal x, Index count, PadMode mode = PadMode::constant, Var fill = {}) {
    if (count == 0) return x;
    const bool are_zeros = mode == PadMode::constant && !fill.has_value();
    if (count > 0 && !(x.lead > 0 && are_zeros && x.pads_with_zeros())) {
      x = settled(x);
      x.mode = mode;
      x.fill = fill;
    }
    x.lead += count;
    return x;
  }

private:
  struct Counter {
    Index steps = 0;
    Var start;
  };

  struct History {
    NodeId of = no_node;
    Var seen;
  };

  /// x after at least `count` earlier steps.
  constexpr Var with_past(Var x, Index axis, Index count) {
    if (count <= 0) return x;
    const Index steps = x.extent(axis);
    for (const History& history : histories_)
      if (history.of == x.id() && history.seen.extent(axis) >= steps + count) return history.seen;
    // A history of exactly one block would be simplified to that block, and be a window no more.
    if (count == steps && steps > 1) ++count;
    const DType stored = is_floating(x.dtype()) ? x.dtype() : DType::i64;
    const Var past = new_state(stored, with_extent(x.shape(), axis, count));
    histories_.push_back({x.id(), cast(slide_over(past, cast(x, stored), axis), x.dtype())});
    return histories_.back().seen;
  }

  /// `count` positions, from `back` before this block's first, with padding where that belongs.
  constexpr Var read(const Signal& x, Index back, Index count) {
    const bool is_padded = x.lead > 0;
    const Var seen =
        with_past(is_padded && x.pads_with_zeros() ? cleaned(x) : x.value, x.axis, back);
    const Index first = seen.extent(x.axis) - x.steps() - back;
    if (!is_padded || x.pads_with_zeros()) return cut(seen, x.axis, first, count);
    const Var block_start = start(x.steps());
    const Var index = block_start + (count_to(count) - (back + x.delay));
    if (x.mode == PadMode::constant) {
      const Var has_begun = along_axis(index >= 0, x.axis, seen);
      return where(has_begun, cut(seen, x.axis, first, count), x.fill);
    }
    const Var shift = max(-index, 0) * (x.mode == PadMode::reflect ? 2 : 1);
    return gather(seen, min(shift + (count_to(count) + first), seen.extent(x.axis) - 1), x.axis);
  }

  Graph& graph_;
  Index block_;
  Index periods_;
  Index states_ = 0;
  Vec<Counter> counters_;
  Vec<History> histories_;
  Var idle_;
};

} // namespace tenon::inline TENON_ABI::detail::streaming
