// The JIT as a session sees it.
#pragma once

#include <algorithm>
#include <list>

#include <tenon/jit/codegen/routines.hpp>
#include <tenon/jit/epilogues.hpp>
#include <tenon/jit/plan_run.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// The routines of one plan, which must outlive it.
class PlanCode final : public CompiledPlan {
public:
  PlanCode(CodeStore& store, const Plan& plan, Schedule schedule, Span<std::byte*> fixed,
           CompileOptions options)
      : store_(store), plan_(plan), schedule_(std::move(schedule)), fixed_(fixed),
        may_generate_(options.may_generate), routines_(&first_) {
    const Index runs = store.options.runs_before_specializing;
    is_complete_ = make_routines(first_, !options.sizes_vary || runs <= 0) && make_epilogues();
    if (!is_complete_ || !options.sizes_vary || runs <= 0 || !has_small_steps()) return;
    // Where compiling is optional, no later run may wait for it.
    if (!options.is_optional) runs_left_ = runs;
    else if (may_generate_) specialize();
  }

  /// False if it needed code that it was not to generate.
  bool is_complete() const { return is_complete_; }

  /// Makes the plan depend on this code. Until then its kernels can run it alone.
  void take_over(Plan& plan) {
    plan.storages = schedule_.storages;
    plan.arena_bytes = schedule_.arena_bytes;
    for (Index i = 0; i < epilogues_.size(); ++i) {
      Step& step = plan.steps[schedule_.attachments[i].kernel];
      const Step& nest = plan.steps[schedule_.attachments[i].nest];
      visit_epilogue(step, [&](const auto& spec, Epilogue& epilogue) {
        epilogue.hook = std::bit_cast<EpilogueHook>(epilogues_[i].code->entry());
        step.spec = AnySpec::of(spec);
      });
      step.operands.back() = nest.operands.back();
      step.flops += nest.flops;
      step.kernel_name = labels_.emplace_back(join(step.kernel_name, "+jit"));
    }
  }

  void run(const ExecutablePlan& kernels, const PlanMemory& memory,
           const RunContext& context) const override {
    if (runs_left_.load(std::memory_order_relaxed) > 0 && runs_left_.fetch_sub(1) == 1)
      specialize();
    PlanRun run(plan_, schedule_, kernels, memory, context);
    const Routine* routine = routines_.load(std::memory_order_acquire)->data();
    for (const Stretch& stretch : schedule_.stretches) {
      if (stretch.is_routine) run.run(*routine++, stretch.first);
      else
        for (Index number = stretch.first; number < stretch.last; ++number)
          kernels.run_step(number, memory, context);
    }
  }

private:
  /// Only then do constant sizes show in the time.
  bool has_small_steps() const {
    constexpr Index small_bytes = 4096; // an estimate; see bench/jit.cpp
    Index bytes = 0;
    for (const Step& step : plan_.steps) bytes += step.bytes;
    return bytes <= plan_.steps.size() * small_bytes;
  }

  bool make_routines(Vec<Routine>& routines, bool has_fixed_sizes) const {
    const RoutineSource source{plan_, schedule_, fixed_, store_.processor.vector_bytes(),
                               has_fixed_sizes};
    for (const Stretch& stretch : schedule_.stretches) {
      if (!stretch.is_routine) continue;
      routines.push_back(store_.make(
          [&](Module& module) { return write_stretch(module, source, stretch); }, may_generate_));
      if (routines.back().code == nullptr) return false;
    }
    return true;
  }

  bool make_epilogues() {
    for (const Attachment& each : schedule_.attachments) {
      visit_epilogue(plan_.steps[each.kernel], [&](const auto& /*spec*/, const Epilogue& own) {
        const auto write = [&](Module& module) {
          return write_epilogue(module, own, schedule_.tasks[each.nest].nest,
                                store_.processor.vector_bytes());
        };
        epilogues_.push_back(store_.make(write, may_generate_));
      });
      if (epilogues_.back().code == nullptr) return false;
    }
    return true;
  }

  [[gnu::noinline]] void specialize() const {
    try {
      make_routines(specialized_, true);
      routines_.store(&specialized_, std::memory_order_release);
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      store_.note_fallback(error);
    }
  }

  CodeStore& store_;
  const Plan& plan_;
  Schedule schedule_;
  Span<std::byte*> fixed_;
  bool may_generate_;
  bool is_complete_ = false;
  Vec<Routine> epilogues_; ///< for each attachment
  std::list<std::string> labels_;
  Vec<Routine> first_;
  mutable Vec<Routine> specialized_;
  mutable std::atomic<const Vec<Routine>*> routines_;
  mutable std::atomic<Index> runs_left_ = 0;
};

class Compiler final : public CountingCompiler {
public:
  Compiler(const JitOptions& options, const Processor& processor) : store_(options, processor) {}

  JitStatistics statistics() const override { return store_.statistics(); }

  std::unique_ptr<CompiledPlan> compile(Plan& plan, Span<std::byte*> fixed,
                                        CompileOptions options) override {
    Schedule schedule = make_schedule(plan, fixed, store_.processor, options);
    if (schedule.attachments.empty() &&
        std::ranges::none_of(schedule.stretches, &Stretch::is_routine))
      return nullptr;
    std::unique_ptr<PlanCode> code;
    attempt(options, [&] {
      code = std::make_unique<PlanCode>(store_, plan, std::move(schedule), fixed, options);
    });
    if (code == nullptr || !code->is_complete()) return nullptr;
    code->take_over(plan);
    return code;
  }

  Array find_non_zero(const Array& x) override {
    if (x.rank() == 0 || (x.dtype() == DType::f16 && !store_.processor.converts_float16()))
      return {};
    const Routine& routine = non_zero_routine(x.dtype());
    void* const elements = x.data();
    Frame frame{.inputs = &elements};
    const Index count = routine(frame, 0, x.size());
    Array positions = Array::uninitialized(DType::i64, {x.rank(), count});
    auto* const flat = static_cast<Index*>(positions.data());
    if (count > 0) routine(frame, count, x.size(), flat);
    for (Index axis = x.rank() - 1; axis > 0; --axis)
      for (Index i = 0; i < count; ++i) {
        flat[axis * count + i] = flat[i] % x.shape()[axis];
        flat[i] /= x.shape()[axis];
      }
    return positions;
  }

private:
  template <class Work> void attempt(CompileOptions options, const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      if (!options.is_optional) throw;
      store_.note_fallback(error);
    }
  }

  const Routine& non_zero_routine(DType type) {
    const std::lock_guard lock(mutex_);
    if (const auto found = non_zero_.find(type); found != non_zero_.end()) return found->second;
    return non_zero_[type] = store_.make([&](Module& module) {
      return write_non_zero(module, type, store_.processor.vector_bytes());
    });
  }

  CodeStore store_;
  std::map<DType, Routine> non_zero_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
