// How generated code is called, and what it calls back.
#pragma once

#include <tenon/core/config.hpp>
#include <tenon/kernels/common/status.hpp>
#include <tenon/ops/reference/loop_run.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

struct Frame;

/// What a function returns: 0 if all went well.
struct Outcome {
  /// A callback has kept an exception.
  static constexpr Index thrown = -1;
  /// A `Status` is one byte.
  static constexpr Index statuses = 256;

  /// `step` counts from the routine's first.
  static constexpr Index of(Index step, Status status) {
    return step * statuses + static_cast<Index>(status);
  }
  static constexpr Index step(Index outcome) { return outcome / statuses; }
  static constexpr Status status(Index outcome) { return static_cast<Status>(outcome % statuses); }
};

/// Every generated function has this type. `words` holds the sizes and addresses that are not part
/// of the code. One that does a share of a step takes the items from `begin` to `end`, and may
/// leave something in `results`.
using Entry = Index (*)(Frame* frame, const Index* words, Index begin, Index end, void* results);

inline constexpr const char* entry_name = "routine";

/// One run of a plan. No exception may pass through generated code, so the callbacks return
/// outcomes.
struct Frame {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  void* arena = nullptr;
  Index max_loop_iterations = 0;
  const void* cancel = nullptr; ///< a bool, never absent
  Index is_profiled = 0;
  void* host = nullptr; ///< for the callbacks

  struct Callbacks {
    Index (*run_kernel)(Frame* frame, Index step) noexcept;
    Index (*note_done)(Frame* frame, Index step) noexcept;
    Index (*check_limits)(Frame* frame, Index iteration) noexcept;
    /// Calls `part` on ranges that cover `count` items of `item_size` elements each.
    Index (*share)(Frame* frame, Entry part, Index count, Index item_size, void* results) noexcept;
  };
  const Callbacks* callbacks = nullptr;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
