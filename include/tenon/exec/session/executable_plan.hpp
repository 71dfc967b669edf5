// An executable plan: one made at run time, with its constants computed and its kernels looked up.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include <tenon/core/compiler/levels.hpp>
#include <tenon/exec/session/plan_compiler.hpp>
#include <tenon/plan/options.hpp>
#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// One result of a prologue, in memory that it may share with others.
struct HeldConstant {
  Buffer block;
  Index offset = 0;
};

/// The constants of a graph, by key, for as long as any of its plans uses them. Those made of
/// weights are in `SharedConstants` too.
using ConstantCache = std::map<Hash, std::weak_ptr<HeldConstant>>;

using StepFunction = Status (*)(const AnySpec&, const Arguments&);

/// Whether every size is known before a run, and nothing branches or loops.
inline bool has_fixed_sizes(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (!graph[id].is_static() || graph[id].op->kind == Op::Kind::dynamic) return false;
  return true;
}

/// `make_plan` for outputs that are arrays of their own, compiled once.
TENON_DECL Plan plan_at_run_time(Graph& graph, const KernelOptions& options);
template <int Level> Plan plan_at(AtLevel<Level> level, Graph& graph, const KernelOptions& options);

/// The instruction set that those plans are for.
template <int Level> std::string_view instruction_set_at(AtLevel<Level> level);

struct ArrayType {
  DType dtype = DType::f32;
  Ints shape;
};

class ExecutablePlan {
public:
  /// `graph` has static shapes. Only the constants that no other plan has are computed.
  TENON_DECL ExecutablePlan(Graph graph, const KernelOptions& options, ConstantCache& cache,
                            const RunContext& context);

  /// Lets `compiler` replace steps.
  TENON_DECL void compile(PlanCompiler& compiler, CompileOptions options);

  /// Safe to call from several threads, each with a workspace of its own.
  TENON_DECL Vec<Array> run(Span<Array> inputs, const RunContext& context) const;
  /// The same into arrays from an earlier run, none of which is an input. It allocates nothing
  /// once the workspace has grown.
  TENON_DECL void run(Span<Array> inputs, Span<Array> outputs, const RunContext& context) const;

  /// The same on the elements alone.
  TENON_DECL void run_at(void* const* inputs, void* const* outputs,
                         const RunContext& context) const;

  /// Runs one step on its kernel.
  TENON_DECL void run_step(Index number, const PlanMemory& memory, const RunContext& context) const;

  Span<ArrayType> outputs() const { return outputs_; }
  TENON_DECL Vec<Array> allocate_outputs() const;

private:
  TENON_DECL void run_steps(Index first, Index last, const PlanMemory& memory,
                            const RunContext& context) const;
  TENON_DECL void* address_of(Address operand, const PlanMemory& memory) const;
  TENON_DECL void load_constants(ConstantCache& cache, const KernelOptions& options,
                                 const RunContext& context);
  TENON_DECL void call_kernel(const Step& step, StepFunction function, const PlanMemory& memory,
                              std::vector<void*>& operands) const;

  Plan plan_;
  std::vector<StepFunction> functions_;
  Ints repeat_ends_; ///< for each step that begins a loop or a branch, the one that ends it; else 0
  std::vector<ArrayType> outputs_;
  std::vector<Array> params_;                            ///< by storage
  std::vector<std::shared_ptr<HeldConstant>> constants_; ///< by storage
  std::vector<std::byte*> fixed_; ///< the address of each storage that is the same in every run
  std::unique_ptr<CompiledPlan> compiled_;
};

/// The kernel with that id, for specs given at run time.
template <int Level> StepFunction step_function_at(AtLevel<Level> level, Hash kernel);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/session/executable_plan.ipp>
#include <tenon/exec/session/planning.ipp>
#include <tenon/exec/session/step_functions.ipp>
#endif
