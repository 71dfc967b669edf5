// One run of a compiled plan: the host's side of `Frame`.
#pragma once

#include <exception>

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/jit/llvm/code_store.hpp>
#include <tenon/jit/schedule.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/reference/loop_run.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

class PlanRun {
public:
  PlanRun(const Plan& plan, const Schedule& schedule, const ExecutablePlan& kernels,
          const PlanMemory& memory, const RunContext& context)
      : plan_(plan), schedule_(schedule), kernels_(kernels), memory_(memory), context_(context),
        frame_{memory.inputs,
               memory.outputs,
               memory.arena,
               context.limits.max_loop_iterations,
               flag_for(context.limits),
               context.profile == nullptr ? 0 : 1,
               this,
               &callbacks} {}

  void run(const Routine& routine, Index first_step) {
    words_ = routine.words.data();
    first_step_ = first_step;
    restart_clock();
    if (const Index outcome = routine(frame_); outcome != 0) raise(outcome);
  }

private:
  [[noreturn, gnu::noinline]] void raise(Index outcome) const {
    if (outcome == Outcome::thrown) std::rethrow_exception(exception_);
    context_.cancellation.check(); // the step may have failed on an unfinished result
    const Step& step = plan_.steps[first_step_ + Outcome::step(outcome)];
    fail(ErrorKind::bad_input, describe_node(step.node_name, step.op), ": ",
         describe(Outcome::status(outcome)));
  }

  /// Generated code calls `check` while this is set, and only that can read a clock.
  static const std::atomic<bool>* flag_for(const RunLimits& limits) {
    if (limits.deadline.is_set()) return &always;
    return limits.cancel == nullptr ? &never : limits.cancel;
  }

  void restart_clock() {
    if (context_.profile != nullptr) step_start_ = RunContext::Clock::now();
  }

  template <void (PlanRun::*Work)(Index)>
  static Index guarded(Frame* frame, Index number) noexcept {
    PlanRun& self = *static_cast<PlanRun*>(frame->host);
    try {
      (self.*Work)(number);
      return 0;
    } catch (...) {
      self.exception_ = std::current_exception();
      return Outcome::thrown;
    }
  }

  void run_kernel(Index step) {
    kernels_.run_step(first_step_ + step, memory_, context_);
    restart_clock();
  }

  void note_done(Index step) {
    const auto now = RunContext::Clock::now();
    ProfileEvent event{.node = {}, .op = {}, .kernel = "jit"};
    for (const Index number : schedule_.tasks[first_step_ + step].steps) {
      const Step& member = plan_.steps[number];
      const char* const separator = event.op.empty() ? "" : " + ";
      if (!member.node_name.view().empty())
        event.node += join(event.node.empty() ? "" : separator, member.node_name);
      event.op += join(separator, member.op);
      event.flops += member.flops;
      event.bytes += member.bytes;
      event.layer = member.layer.view();
    }
    context_.record(std::move(event), step_start_, now);
    restart_clock();
  }

  void check(Index iteration) { check_limits(context_.limits, iteration); }

  static Index share(Frame* frame, Entry part, Index count, Index item_size,
                     void* results) noexcept {
    const PlanRun& self = *static_cast<PlanRun*>(frame->host);
    const Workers& workers = self.memory_.workers;
    if (workers.runner == nullptr && workers.cancellation == nullptr)
      return part(frame, self.words_, 0, count, results);
    std::atomic<Index> failure = 0;
    run_ranges(workers, count, item_size, [&](Index begin, Index end) {
      if (const Index outcome = part(frame, self.words_, begin, end, results); outcome != 0)
        failure.store(outcome, std::memory_order_relaxed);
    });
    return failure.load(std::memory_order_relaxed);
  }

  static constexpr std::atomic<bool> never = false;
  static constexpr std::atomic<bool> always = true;
  static constexpr Frame::Callbacks callbacks{
      guarded<&PlanRun::run_kernel>, guarded<&PlanRun::note_done>, guarded<&PlanRun::check>, share};

  const Plan& plan_;
  const Schedule& schedule_;
  const ExecutablePlan& kernels_;
  const PlanMemory& memory_;
  const RunContext& context_;
  Frame frame_;
  const Index* words_ = nullptr;
  Index first_step_ = 0;
  RunContext::Clock::time_point step_start_;
  std::exception_ptr exception_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
