// Writes the modules that are compiled. Each function returns its routine's words.
#pragma once

#include <tenon/jit/llvm/handles.hpp>
#include <tenon/jit/schedule.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

struct RoutineSource {
  const Plan& plan;
  const Schedule& schedule;
  Span<std::byte*> fixed;
  int vector_bytes;
  bool has_fixed_sizes;
};

TENON_DECL Ints write_stretch(Module& module, const RoutineSource& source, Stretch stretch);

/// An `ActivationPass` that applies the activation of `own`, unless that is a clamp, and then the
/// nest.
TENON_DECL Ints write_epilogue(Module& module, const Epilogue& own, const Nest& nest,
                               int vector_bytes);

/// The routine looks at the first `end` elements of input 0. If `begin` is 0 it returns how many
/// are not zero; and otherwise, `begin` being that count, lists their positions in `results`.
TENON_DECL Ints write_non_zero(Module& module, DType type, int vector_bytes);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/jit/codegen/routines.ipp>
#endif
