// Gives every storage its place, reusing the memory of those that are no longer needed.
#pragma once

#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Places the storages of one space, each in the lowest gap that it fits when it is first written.
class ArenaLayout {
public:
  constexpr ArenaLayout(Vec<Storage>& storages, Storage::Space space)
      : storages_(storages), space_(space) {}

  /// Returns the size of the arena.
  constexpr Index place(Span<Step> steps) {
    last_use_ = Ints::filled(storages_.size(), -1);
    is_placed_ = Vec<bool>::filled(storages_.size(), false);
    for (Index time = 0; time < steps.size(); ++time)
      for (const Address& operand : steps[time].operands)
        if (is_ours(operand.storage)) last_use_[operand.storage] = time;
    for (Index time = 0; time < steps.size(); ++time) {
      take_over(steps[time], time);
      for (const Address& operand : steps[time].operands)
        if (is_ours(operand.storage) && !is_placed_[operand.storage]) first_fit(operand.storage);
      for (Index i = live_.size() - 1; i >= 0; --i)
        if (last_use_[live_[i]] == time) live_.erase(i);
    }
    return size_;
  }

private:
  constexpr bool is_ours(Index storage) const {
    return storage != no_storage && storages_[storage].space == space_;
  }
  constexpr Index end_of(Index storage) const {
    return round_up(storages_[storage].position + storages_[storage].bytes, buffer_alignment);
  }

  constexpr void take_over(const Step& step, Index time) {
    if (step.overwrites < 0) return;
    const Address from = step.operands[step.overwrites];
    const Address to = step.operands[step.reads];
    if (!is_ours(from.storage) || !is_ours(to.storage) || is_placed_[to.storage] ||
        last_use_[from.storage] != time || from.offset != to.offset ||
        storages_[from.storage].bytes != storages_[to.storage].bytes)
      return;
    for (Index i = 0; i < step.reads; ++i)
      if (i != step.overwrites && step.operands[i].storage == from.storage) return;
    storages_[to.storage].position = storages_[from.storage].position;
    is_placed_[to.storage] = true;
    for (Index& storage : live_)
      if (storage == from.storage) storage = to.storage;
  }

  constexpr void first_fit(Index storage) {
    Index position = 0;
    Index next = 0;
    while (next < live_.size() &&
           position + storages_[storage].bytes > storages_[live_[next]].position)
      position = end_of(live_[next++]);
    storages_[storage].position = position;
    is_placed_[storage] = true;
    live_.insert(next, storage);
    size_ = greater_of(size_, end_of(storage));
  }

  Vec<Storage>& storages_;
  Storage::Space space_;
  Ints last_use_;
  Vec<bool> is_placed_;
  Ints live_; ///< in order of position
  Index size_ = 0;
};

/// What the prologue writes and the steps read is kept; the rest of its memory is temporary.
constexpr void place_storages(Plan& plan) {
  using Space = Storage::Space;
  for (const Step& step : plan.steps) {
    for (const Address& operand : step.operands) {
      if (operand.storage == no_storage || plan.storages[operand.storage].space != Space::prologue)
        continue;
      Storage& kept = plan.storages[operand.storage];
      kept.space = Space::constant;
      kept.position = plan.constant_bytes;
      plan.constant_bytes += round_up(kept.bytes, buffer_alignment);
    }
  }
  plan.arena_bytes = ArenaLayout(plan.storages, Space::arena).place(plan.steps);
  plan.prologue_bytes = ArenaLayout(plan.storages, Space::prologue).place(plan.prologue);
}

} // namespace tenon::inline TENON_ISA::detail
