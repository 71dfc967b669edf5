#pragma once

#include <tenon/exec/held_state.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {

inline void move_bytes(void* to, const void* from, Index count) {
  if (count > 0) std::memmove(to, from, static_cast<std::size_t>(count));
}

TENON_DECL void HeldState::Part::locate() {
  input = static_cast<std::byte*>(current.data()) + start;
  output = slot.is_window() ? input : static_cast<std::byte*>(next.data());
}

/// A history that is no longer than a block is moved back to the front. A longer one goes round a
/// ring, past whose end there is a mirror of its beginning, so that the window is always in one
/// piece. Either way a run copies at most a block.
TENON_DECL void HeldState::Part::slide(Index bytes) {
  auto* const first = static_cast<std::byte*>(current.data());
  if (kept_bytes <= new_bytes) return move_bytes(first, first + bytes, kept_bytes);
  const Index ring = kept_bytes + new_bytes;
  const Index mirrored = greater_of(start + kept_bytes, ring);
  move_bytes(first + (mirrored - ring), first + mirrored, start + kept_bytes + bytes - mirrored);
  start += bytes;
  if (start >= ring) start -= ring;
}

/// A window's history and so many more steps, with their axis outermost.
TENON_DECL Array HeldState::Part::rows(Index more) const {
  Ints shape = slot.shape;
  shape.erase(slot.axis);
  shape.insert(0, slot.shape[slot.axis] + more);
  return Array::borrow(slot.dtype, shape, input);
}

TENON_DECL void HeldState::Part::exchange_rows(const Array& declared, bool is_storing) const {
  const Index steps = slot.shape[slot.axis];
  const Index lines = product(slot.shape.span().first(slot.axis));
  const Index width = kept_bytes / steps / lines;
  auto* outside = static_cast<std::byte*>(declared.data());
  for (Index line = 0; line < lines; ++line) {
    for (Index step = 0; step < steps; ++step, outside += width) {
      std::byte* const inside = input + (step * lines + line) * width;
      move_bytes(is_storing ? inside : outside, is_storing ? outside : inside, width);
    }
  }
}

inline Array first_value(const StateSlot& slot) {
  Ints shape = slot.shape;
  for (Index& extent : shape) extent = is_symbolic(extent) ? 0 : extent;
  return {slot.dtype, shape};
}

TENON_DECL HeldState::HeldState(Span<StateSlot> slots) {
  for (const StateSlot& slot : slots) {
    Part part{slot};
    if (slot.is_window()) {
      part.kept_bytes = product(slot.shape) * size_of(slot.dtype);
      part.new_bytes = part.kept_bytes / slot.shape[slot.axis] * slot.new_steps;
      const Index copies = part.kept_bytes <= part.new_bytes ? 1 : 2;
      part.current = Array(DType::u8, {copies, part.kept_bytes + part.new_bytes});
    } else {
      part.current = first_value(slot);
      part.next = first_value(slot);
    }
    part.locate();
    has_fixed_shapes_ = has_fixed_shapes_ && is_static(slot.shape);
    parts_.push_back(static_cast<Part&&>(part));
  }
}

TENON_DECL HeldState::HeldState(const HeldState& other)
    : parts_(other.parts_), has_fixed_shapes_(other.has_fixed_shapes_) {
  for (Part& part : parts_) {
    part.current = part.current.clone();
    if (!part.slot.is_window()) part.next = part.next.clone();
    part.locate();
  }
}

TENON_DECL Array HeldState::input_array(Index i) const {
  return parts_[i].slot.is_window() ? parts_[i].rows(0) : parts_[i].current;
}

TENON_DECL Array HeldState::output_array(Index i) const {
  const Part& part = parts_[i];
  if (part.slot.is_window()) return part.rows(part.slot.new_steps);
  if (!is_static(part.slot.shape)) return {};
  return Array::borrow(part.slot.dtype, part.slot.shape, part.output);
}

TENON_DECL void HeldState::put_output(Index i, const Array& next) {
  if (!is_static(parts_[i].slot.shape)) parts_[i].next = next;
}

TENON_DECL void HeldState::advance(Index done, Index whole) {
  for (Part& part : parts_) {
    if (!part.slot.is_window()) std::swap(part.current, part.next);
    else part.slide(done == whole ? part.new_bytes : part.new_bytes / whole * done);
    part.locate();
  }
}

TENON_DECL void HeldState::reset() {
  for (Part& part : parts_) {
    if (!is_static(part.slot.shape)) part.current = first_value(part.slot);
    else std::memset(part.current.data(), 0, static_cast<std::size_t>(part.current.bytes()));
    part.start = 0;
    part.locate();
  }
}

TENON_DECL Array HeldState::value(Index i) const {
  const Part& part = parts_[i];
  if (!part.slot.is_window()) return part.current.clone();
  Array declared = Array::uninitialized(part.slot.dtype, part.slot.shape);
  part.exchange_rows(declared, false);
  return declared;
}

TENON_DECL Weights HeldState::values() const {
  Weights all;
  for (Index i = 0; i < size(); ++i) all.emplace(parts_[i].slot.name.view(), value(i));
  return all;
}

TENON_DECL void HeldState::set_values(const Weights& values) {
  Weights unused = values;
  Vec<Array> given;
  for (const Part& part : parts_) {
    const StateSlot& slot = part.slot;
    const auto found = values.find(slot.name.view());
    if (found == values.end() || !found->second.has_value())
      fail(ErrorKind::bad_input, "state '", slot.name, "' is missing");
    const Array& array = found->second;
    if (array.dtype() != slot.dtype || !may_equal(array.shape(), slot.shape))
      fail(ErrorKind::bad_input, "state '", slot.name, "' is ",
           describe(array.dtype(), array.shape()), ", but the model needs ",
           describe(slot.dtype, slot.shape));
    given.push_back(is_static(slot.shape) ? array : array.clone());
    unused.erase(found->first);
  }
  if (!unused.empty())
    fail(ErrorKind::bad_input, "the model has no state '", unused.begin()->first, "'");
  for (Index i = 0; i < size(); ++i) {
    Part& part = parts_[i];
    if (!is_static(part.slot.shape)) part.current = static_cast<Array&&>(given[i]);
    part.start = 0;
    part.locate();
    if (part.slot.is_window()) part.exchange_rows(given[i], true);
    else if (is_static(part.slot.shape)) move_bytes(part.input, given[i].data(), given[i].bytes());
  }
}

} // namespace tenon::inline TENON_ABI::detail
