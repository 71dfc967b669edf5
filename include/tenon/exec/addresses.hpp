// From a plan's operand to a pointer, for static and executable plans alike. `locate` needs only
// the plan, so a static plan calls it during compilation; `address_at` needs the memory of a run.
#pragma once

#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The memory of one run of a plan.
struct PlanMemory {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  const void* const* params = nullptr;
  std::byte* arena = nullptr; ///< the prologue's own while that runs
  std::byte* constants = nullptr;
  Workers workers = {};
};

/// A place in a `PlanMemory`, or among the plan's literals.
struct Location {
  bool is_present = false;
  Storage::Space space = Storage::Space::arena;
  Index number = 0; ///< of an input, output or parameter
  Index offset = 0; ///< in bytes
};

constexpr Location locate(const Plan& plan, Address address) {
  if (address.storage == no_storage) return {};
  const Storage& storage = plan.storages[address.storage];
  if (storage.space <= Storage::Space::param)
    return {true, storage.space, storage.position, address.offset};
  const Index offset = storage.position + address.offset;
  if (storage.host_output >= 0) return {true, Storage::Space::output, storage.host_output, offset};
  return {true, storage.space, 0, offset};
}

/// Null for an operand that is absent. The literals are apart from `memory`, so that the compiler
/// can see into those of a static plan.
TENON_INLINE void* address_at(Location at, const PlanMemory& memory, const void* literals) {
  if (!at.is_present) return nullptr;
  const void* start = memory.arena;
  if (at.space == Storage::Space::input) start = memory.inputs[at.number];
  else if (at.space == Storage::Space::output) start = memory.outputs[at.number];
  else if (at.space == Storage::Space::param) start = memory.params[at.number];
  else if (at.space == Storage::Space::literal) start = literals;
  else if (at.space == Storage::Space::constant) start = memory.constants;
  // Kernels take all their operands in one list, and write only their results.
  return static_cast<std::byte*>(const_cast<void*>(start)) + at.offset;
}

} // namespace tenon::inline TENON_ABI::detail
