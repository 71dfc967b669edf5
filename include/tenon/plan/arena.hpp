// Gives every storage its place, reusing the memory of those that are no longer needed.
#pragma once

#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Places the storages of one space, each in the lowest gap that it fits when it is first written.
class ArenaLayout {
public:
  constexpr ArenaLayout(Vec<Storage>& storages, Storage::Space space)
      : storages_(storages), space_(space) {}

  /// Returns the size of the arena.
  constexpr Index place(Span<Step> steps, bool borrows_outputs = false) {
    if (borrows_outputs) find_idle_outputs(steps);
    last_use_ = Ints::filled(storages_.size(), -1);
    is_placed_ = Vec<bool>::filled(storages_.size(), false);
    for (Index time = 0; time < steps.size(); ++time)
      for (const Address& operand : steps[time].operands)
        if (is_ours(operand.storage)) last_use_[operand.storage] = time;
    for (Index time = 0; time < steps.size(); ++time) {
      for (const Address& operand : steps[time].operands)
        if (!idle_outputs_.empty() && needs_place(operand.storage)) borrow(operand.storage, time);
      take_over(steps[time], time);
      for (const Address& operand : steps[time].operands)
        if (needs_place(operand.storage)) first_fit(operand.storage);
      for (Index i = live_.size() - 1; i >= 0; --i)
        if (last_use_[live_[i]] == time) live_.erase(i);
    }
    return size_;
  }

private:
  /// An output that is free until the step `due`. A backward pass writes its gradients about as
  /// fast as it is done with the activations, so they can hold most of those.
  struct IdleOutput {
    Index output = 0;
    Index bytes = 0;
    Index due = 0;
    Index used = 0;
  };

  /// Smaller values are not worth the search, and briefer ones are best in memory that is cached.
  /// Both are estimates; see bench/gradients.py.
  static constexpr Index least_borrowed_bytes = 64 << 10;
  static constexpr Index least_borrowed_steps = 16;

  constexpr void find_idle_outputs(Span<Step> steps) {
    Vec<bool> is_seen = Vec<bool>::filled(storages_.size(), false);
    for (Index time = 0; time < steps.size(); ++time) {
      for (const Address& operand : steps[time].operands) {
        if (operand.storage == no_storage || is_seen[operand.storage]) continue;
        is_seen[operand.storage] = true;
        const Storage& storage = storages_[operand.storage];
        if (storage.space == Storage::Space::output && storage.bytes >= least_borrowed_bytes)
          idle_outputs_.push_back({storage.position, storage.bytes, time});
      }
    }
  }

  constexpr void borrow(Index storage, Index time) {
    const Index bytes = round_up(storages_[storage].bytes, buffer_alignment);
    if (bytes < least_borrowed_bytes || last_use_[storage] - time < least_borrowed_steps) return;
    for (IdleOutput& idle : idle_outputs_) {
      if (idle.due <= last_use_[storage] || idle.used + bytes > idle.bytes) continue;
      settle(storage, idle.used, idle.output);
      idle.used += bytes;
      return;
    }
  }

  constexpr void settle(Index storage, Index position, Index host_output = -1) {
    storages_[storage].position = position;
    storages_[storage].host_output = host_output;
    is_placed_[storage] = true;
  }

  constexpr bool is_ours(Index storage) const {
    return storage != no_storage && storages_[storage].space == space_;
  }
  constexpr bool needs_place(Index storage) const {
    return is_ours(storage) && !is_placed_[storage];
  }
  constexpr Index end_of(Index storage) const {
    return round_up(storages_[storage].position + storages_[storage].bytes, buffer_alignment);
  }

  constexpr void take_over(const Step& step, Index time) {
    if (step.overwrites < 0) return;
    const Address from = step.operands[step.overwrites];
    const Address to = step.operands[step.reads];
    if (!is_ours(from.storage) || !needs_place(to.storage) || last_use_[from.storage] != time ||
        storages_[from.storage].host_output >= 0 || from.offset != to.offset ||
        storages_[from.storage].bytes != storages_[to.storage].bytes)
      return;
    for (Index i = 0; i < step.reads; ++i)
      if (i != step.overwrites && step.operands[i].storage == from.storage) return;
    settle(to.storage, storages_[from.storage].position);
    for (Index& storage : live_)
      if (storage == from.storage) storage = to.storage;
  }

  constexpr void first_fit(Index storage) {
    Index position = 0;
    Index next = 0;
    while (next < live_.size() &&
           position + storages_[storage].bytes > storages_[live_[next]].position)
      position = end_of(live_[next++]);
    settle(storage, position);
    live_.insert(next, storage);
    size_ = greater_of(size_, end_of(storage));
  }

  Vec<Storage>& storages_;
  Storage::Space space_;
  Ints last_use_;
  Vec<bool> is_placed_;
  Ints live_; ///< in order of position
  Vec<IdleOutput> idle_outputs_;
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
  plan.arena_bytes =
      ArenaLayout(plan.storages, Space::arena).place(plan.steps, plan.borrows_outputs);
  plan.prologue_bytes = ArenaLayout(plan.storages, Space::prologue).place(plan.prologue);
}

} // namespace tenon::inline TENON_ABI::detail
