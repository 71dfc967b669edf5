#pragma once

#include <tenon/exec/block_adapter.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr std::string_view waiting_steps_name = "stream.waiting";

TENON_DECL void copy_steps(const Array& block, Index axis, StepRange from, StepRange to,
                           Index count) {
  const Index width = product(block.shape().from(axis + 1)) * size_of(block.dtype());
  const auto* const source = static_cast<const std::byte*>(from.data);
  auto* const target = static_cast<std::byte*>(const_cast<void*>(to.data));
  for (Index line = 0, lines = product(block.shape().first(axis)); count > 0 && line < lines;
       ++line)
    std::memmove(target + (line * to.steps + to.first) * width,
                 source + (line * from.steps + from.first) * width,
                 static_cast<std::size_t>(count * width));
}

inline void clear_elements(const Array& array) {
  if (array.size() > 0) std::memset(array.data(), 0, static_cast<std::size_t>(array.bytes()));
}

TENON_DECL BlockAdapter::BlockAdapter(StreamLayout layout, Span<BlockType> ports)
    : layout_(static_cast<StreamLayout&&>(layout)) {
  const Ints axes = concatenated(layout_.input_axes, layout_.output_axes);
  for (Index i = 0; i < ports.size(); ++i) {
    Port port{.axis = axes[i], .block = Array(ports[i].dtype, ports[i].shape), .queue = {}};
    if (port.axis != StreamLayout::no_axis) {
      Ints shape = ports[i].shape;
      port.per_period = shape[port.axis] / (layout_.block / layout_.period);
      shape[port.axis] += added_delay(port);
      if (!is_input(i)) port.queue = Array(ports[i].dtype, shape);
    }
    addresses_.push_back(port.block.data());
    ports_.push_back(static_cast<Port&&>(port));
  }
}

TENON_DECL BlockAdapter::BlockAdapter(const BlockAdapter& other)
    : layout_(other.layout_), ports_(other.ports_), waiting_(other.waiting_) {
  for (Port& port : ports_) {
    port.block = port.block.clone();
    if (port.queue.has_value()) port.queue = port.queue.clone();
    addresses_.push_back(port.block.data());
  }
}

TENON_DECL Index BlockAdapter::delay(Index output) const {
  return layout_.delays[output] + added_delay(ports_[layout_.input_axes.size() + output]);
}

TENON_DECL Index BlockAdapter::steps(Index port, Index count) const {
  return scaled(ports_[port], waiting_ + count) - scaled(ports_[port], waiting_);
}

TENON_DECL void BlockAdapter::begin(Index count) {
  for (Index i = 0; i < ports_.size(); ++i) {
    ports_[i].total = steps(i, count);
    ports_[i].passed = 0;
  }
}

TENON_DECL void BlockAdapter::take(const void* const* signals, Index count) {
  for (Index i = 0; is_input(i); ++i) {
    const Port& port = ports_[i];
    if (port.per_period == 0) addresses_[i] = signals[i];
    else
      copy_steps(port.block, port.axis, {signals[i], port.total, port.passed},
                 {port.block.data(), port.block.shape()[port.axis], scaled(port, waiting_)},
                 steps(i, count));
  }
}

TENON_DECL void BlockAdapter::give(const void* const* signals, Index count, Index real) {
  for (Index i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    const Array& block = port.block;
    if (port.per_period == 0) {
      if (!is_input(i) && block.size() > 0)
        std::memcpy(const_cast<void*>(signals[i]), block.data(),
                    static_cast<std::size_t>(block.bytes()));
      continue;
    }
    const Index due = steps(i, count);
    const Index made = scaled(port, real);
    const Index room = block.shape()[port.axis];
    if (is_input(i)) {
      copy_steps(block, port.axis, {block.data(), room, made}, {block.data(), room, 0},
                 made == 0 ? 0 : scaled(port, waiting_ + count) - made);
    } else {
      const Index queued = added_delay(port) - scaled(port, waiting_);
      const auto queue = [&](Index first) {
        return StepRange{port.queue.data(), room + added_delay(port), first};
      };
      copy_steps(block, port.axis, {block.data(), room, 0}, queue(queued), made);
      copy_steps(block, port.axis, queue(0), {signals[i], port.total, port.passed}, due);
      copy_steps(block, port.axis, queue(due), queue(0), queued + made - due);
    }
    port.passed += due;
  }
  waiting_ += count - real;
}

TENON_DECL void BlockAdapter::reset() {
  waiting_ = 0;
  for (const Port& port : ports_) {
    clear_elements(port.block);
    clear_elements(port.queue);
  }
}

TENON_DECL void BlockAdapter::save(Weights& state) const {
  if (layout_.period == 1) return;
  state.emplace(waiting_steps_name, Array::of<Index>({1}, {waiting_}));
  for (Index i = 0; i < ports_.size(); ++i)
    state.emplace(join(waiting_steps_name, '.', i),
                  (ports_[i].queue.has_value() ? ports_[i].queue : ports_[i].block).clone());
}

TENON_DECL void BlockAdapter::restore(Weights& state) {
  Weights own;
  save(own);
  for (auto& [name, value] : own) {
    const auto found = state.find(name);
    if (found == state.end() || !found->second.has_value() ||
        found->second.dtype() != value.dtype() || found->second.shape() != value.shape())
      fail(ErrorKind::bad_input, "state '", name, "' is missing, or is not ",
           describe(value.dtype(), value.shape()));
    value = found->second.clone();
  }
  if (own.empty()) return;
  const auto waiting = own.find(waiting_steps_name)->second.get<Index>(0);
  if (waiting < 0 || waiting >= layout_.period)
    fail(ErrorKind::bad_input, "state '", waiting_steps_name, "' is out of range");
  waiting_ = waiting;
  for (Index i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    (port.queue.has_value() ? port.queue : port.block) = own[join(waiting_steps_name, '.', i)];
    addresses_[i] = port.block.data();
  }
  for (const auto& entry : own) state.erase(entry.first);
}

TENON_DECL Vec<Array> run_in_blocks(const StreamLayout& layout, Span<BlockType> ports,
                                    Span<Array> signals, BlockRun run, void* context) {
  const Ints axes = concatenated(layout.input_axes, layout.output_axes);
  const auto per_block = [&](Index i) { return ports[i].shape[axes[i]]; };
  Index first = 0;
  while (axes[first] == StreamLayout::no_axis || per_block(first) != layout.block) ++first;
  const Index length = signals[first].shape()[axes[first]];
  Vec<Array> whole = signals;
  Vec<Array> inputs = signals;
  for (Index i = 0; i < ports.size(); ++i) {
    Ints shape = ports[i].shape;
    if (axes[i] != StreamLayout::no_axis)
      shape[axes[i]] = length / layout.block * per_block(i) +
                       length % layout.block * per_block(i) / layout.block;
    if (i >= signals.size()) whole.push_back(Array(ports[i].dtype, shape));
    else if (signals[i].shape() != shape.span() || signals[i].dtype() != ports[i].dtype)
      fail(ErrorKind::bad_input, "input ", i, " is ",
           describe(signals[i].dtype(), signals[i].shape()), ", but a signal of ", length,
           " steps needs ", describe(ports[i].dtype, shape));
    else if (axes[i] != StreamLayout::no_axis) inputs[i] = Array(ports[i].dtype, ports[i].shape);
  }
  Vec<Array> outputs;
  for (Index number = 0; number < ceil_div(length, layout.block); ++number) {
    const auto exchange = [&](Index i, const Array& block) {
      const StepRange outside{whole[i].data(), whole[i].shape()[axes[i]], number * per_block(i)};
      const StepRange inside{block.data(), per_block(i), 0};
      const Index count = lesser(per_block(i), outside.steps - outside.first);
      if (i >= signals.size()) return copy_steps(block, axes[i], inside, outside, count);
      clear_elements(block);
      copy_steps(block, axes[i], outside, inside, count);
    };
    for (Index i = 0; i < inputs.size(); ++i)
      if (axes[i] != StreamLayout::no_axis) exchange(i, inputs[i]);
    const Index idle = (number + 1) * layout.block - length;
    Vec<Array> shortened;
    if (idle > 0 && layout.output_axes.contains(StreamLayout::no_axis))
      run(context, inputs, shortened, idle);
    run(context, inputs, outputs, 0);
    for (Index i = inputs.size(); i < ports.size(); ++i)
      if (axes[i] != StreamLayout::no_axis) exchange(i, outputs[i - inputs.size()]);
      else whole[i] = (idle > 0 ? shortened : outputs)[i - inputs.size()];
  }
  return whole.span().from(signals.size());
}

} // namespace tenon::inline TENON_ABI::detail
