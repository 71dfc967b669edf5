// Which steps of a plan become generated code, and how they are grouped into routines.
#pragma once

#include <tenon/exec/plan_compiler.hpp>
#include <tenon/jit/nest.hpp>
#include <tenon/jit/processor.hpp>
#include <tenon/jit/sparse_pattern.hpp>

namespace tenon::inline TENON_ISA::detail::jit {

/// What becomes of one step.
struct Task {
  enum class Kind : std::uint8_t {
    kernel,
    nothing, ///< a later nest computes it, or its result is already in place
    nest,
    sparse,
    product,
    recurrent,
    begin_repeat,
    end_repeat,
  };

  Kind kind = Kind::kernel;
  Nest nest = {};
  SparsePattern pattern = {};
  Ints steps = {}; ///< those that it stands for, itself last
};

/// Steps that are one routine, or that are left to their kernels.
struct Stretch {
  Index first = 0;
  Index last = 0;
  bool is_routine = false;
};

struct Schedule {
  Vec<Task> tasks; ///< for each step
  Vec<Stretch> stretches;
  /// Joined nests read their operands later than the plan's steps did, so the arena differs.
  Vec<Storage> storages;
  Index arena_bytes = 0;
};

TENON_DECL Schedule make_schedule(const Plan& plan, Span<std::byte*> fixed,
                                  const Processor& processor, CompileOptions options);

} // namespace tenon::inline TENON_ISA::detail::jit

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/jit/schedule.ipp>
#endif
