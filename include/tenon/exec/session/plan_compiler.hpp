// What a session asks of a JIT. This folder knows no more of one than that.
#pragma once

#include <memory>

#include <tenon/exec/addresses.hpp>
#include <tenon/exec/session/run_context.hpp>

namespace tenon::inline TENON_ABI::detail {

class ExecutablePlan;

class CompiledPlan {
public:
  virtual ~CompiledPlan() = default;

  /// Runs all the steps, leaving to `kernels` those that it has no code for.
  virtual void run(const ExecutablePlan& kernels, const PlanMemory& memory,
                   const RunContext& context) const = 0;
};

struct CompileOptions {
  /// Leaves to the kernels what they do as well, and everything if compiling fails.
  bool is_optional = true;
  bool sizes_vary = true;   ///< plans for other sizes may follow, and should share the code
  bool may_generate = true; ///< if not, only code that is in memory already will do
};

/// Several threads may call one at once.
class PlanCompiler {
public:
  virtual ~PlanCompiler() = default;

  /// Null if the kernels should run the plan. Otherwise its arena may have been laid out anew.
  /// `fixed` has the address of each storage that is the same in every run.
  virtual std::unique_ptr<CompiledPlan> compile(Plan& plan, Span<std::byte*> fixed,
                                                CompileOptions options) = 0;

  /// The result of `ops::non_zero`, or no value if its reference loop should run.
  virtual Array find_non_zero(const Array& x) = 0;
};

} // namespace tenon::inline TENON_ABI::detail
