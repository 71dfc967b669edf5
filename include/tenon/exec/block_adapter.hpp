// Feeds signals of any length to a streamed model, which takes them in blocks of one length.
//
// Steps wait here until they make up whole periods. The model then runs on a block of which only
// those are real, and its state moves on by no more.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ir/stream_layout.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The type of one block of an input or an output.
struct BlockType {
  DType dtype = DType::f32;
  Ints shape;
};

class BlockAdapter {
public:
  BlockAdapter() = default;
  /// `ports` are the inputs, then the outputs.
  TENON_DECL BlockAdapter(StreamLayout layout, Span<BlockType> ports);
  TENON_DECL BlockAdapter(const BlockAdapter& other);
  BlockAdapter(BlockAdapter&&) noexcept = default;
  BlockAdapter& operator=(const BlockAdapter&) = delete;
  BlockAdapter& operator=(BlockAdapter&&) noexcept = default;
  ~BlockAdapter() = default;

  const StreamLayout& layout() const { return layout_; }

  /// That of the model, and what waiting for a whole period adds.
  TENON_DECL Index delay(Index output) const;
  /// How many steps of that port the next `count` steps of the stream stand for.
  TENON_DECL Index steps(Index port, Index count) const;

  /// `run(blocks, real_steps)` runs the model on the addresses of its inputs and outputs. `signals`
  /// are dense, with as many steps as `steps` says. Nothing is allocated.
  template <class Run> void process(Index count, const void* const* signals, const Run& run) {
    if (count < 0) fail(ErrorKind::bad_input, "a stream cannot take ", count, " steps");
    begin(count);
    while (count > 0) {
      const Index taken = lesser(count, layout_.block - waiting_);
      const Index real = (waiting_ + taken) / layout_.period * layout_.period;
      take(signals, taken);
      if (real > 0) run(addresses_.data(), real);
      give(signals, taken, real);
      count -= taken;
    }
  }

  TENON_DECL void reset();
  /// Adds the steps that are waiting, if any can be, to a model's state.
  TENON_DECL void save(Weights& state) const;
  /// Takes those out again, or raises an `Error` and changes nothing.
  TENON_DECL void restore(Weights& state);

private:
  struct Port {
    Index axis = 0;
    Index per_period = 0; ///< steps; 0 unless it is a signal
    Array block;
    Array queue;      ///< of an output: the steps that are computed and not yet due
    Index total = 0;  ///< steps in this call
    Index passed = 0; ///< of those
  };

  bool is_input(Index port) const { return port < layout_.input_axes.size(); }
  Index scaled(const Port& port, Index count) const {
    return count * port.per_period / layout_.period;
  }
  Index added_delay(const Port& port) const { return scaled(port, layout_.period - 1); }
  TENON_DECL void begin(Index count);
  TENON_DECL void take(const void* const* signals, Index count);
  TENON_DECL void give(const void* const* signals, Index count, Index real);

  StreamLayout layout_;
  Vec<Port> ports_;
  Vec<const void*> addresses_;
  Index waiting_ = 0; ///< steps of the stream, fewer than a period
};

/// Part of a dense tensor that has a block's shape, but for having `steps` steps.
struct StepRange {
  const void* data;
  Index steps;
  Index first;
};

TENON_DECL void copy_steps(const Array& block, Index axis, StepRange from, StepRange to,
                           Index count);

/// Runs one block. If some of its steps are `idle`, the state is left as it was.
using BlockRun = void (*)(void* context, Span<Array> inputs, Vec<Array>& outputs, Index idle);

/// Whole signals through a streamed model, as if zeros followed them to the end of a block. The
/// outputs are as long as the inputs make due, and one with no time axis takes in no such zeros.
TENON_DECL Vec<Array> run_in_blocks(const StreamLayout& layout, Span<BlockType> ports,
                                    Span<Array> signals, BlockRun run, void* context);

/// The same for a `Model` or a `Session`.
template <class Runner>
Vec<Array> run_in_blocks(const StreamLayout& layout, Span<BlockType> ports, Span<Array> signals,
                         Runner& runner) {
  const auto run = [](void* context, Span<Array> inputs, Vec<Array>& outputs, Index idle) {
    Runner& self = *static_cast<Runner*>(context);
    const Weights before = idle == 0 ? Weights() : self.state();
    if (before.contains(idle_steps_name)) {
      Weights shortened = before;
      shortened.find(idle_steps_name)->second = Array::of<Index>({1}, {idle});
      self.set_state(shortened);
    }
    self.run_into(inputs, outputs);
    if (idle != 0) self.set_state(before);
  };
  return run_in_blocks(layout, ports, signals, run, &runner);
}

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/block_adapter.ipp>
#endif
