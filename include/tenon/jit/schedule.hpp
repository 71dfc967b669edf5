// Which steps of a plan become generated code, and how they are grouped into routines.
#pragma once

#include <tenon/exec/session/plan_compiler.hpp>
#include <tenon/jit/llvm/processor.hpp>
#include <tenon/jit/nest.hpp>
#include <tenon/jit/sparse_pattern.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// What becomes of one step.
struct Task {
  enum class Kind : std::uint8_t {
    kernel,
    nothing, ///< another step computes it, or its result is already in place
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

/// A kernel that writes the result of the nest after it, which has become its epilogue.
struct Attachment {
  Index kernel = 0;
  Index nest = 0;
};

struct Schedule {
  Vec<Task> tasks; ///< for each step
  Vec<Stretch> stretches;
  /// Joined nests read their operands later than the plan's steps did, so the arena differs.
  Vec<Storage> storages;
  Index arena_bytes = 0;
  Vec<Attachment> attachments = {};
};

TENON_DECL Schedule make_schedule(const Plan& plan, Span<std::byte*> fixed,
                                  const Processor& processor, CompileOptions options);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/jit/schedule.ipp>
#endif
