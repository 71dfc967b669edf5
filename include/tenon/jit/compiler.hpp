// The JIT as a session sees it.
#pragma once

#include <list>

#include <tenon/jit/codegen/routines.hpp>
#include <tenon/jit/epilogues.hpp>
#include <tenon/jit/plan_run.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// The routines of one plan, which must outlive it.
class PlanCode final : public CompiledPlan {
public:
  PlanCode(CodeStore& store, const Plan& plan, Schedule schedule, Span<std::byte*> fixed,
           bool sizes_vary)
      : store_(store), plan_(plan), schedule_(std::move(schedule)), fixed_(fixed),
        first_(make_routines(!sizes_vary || store.options.runs_before_specializing <= 0)),
        routines_(&first_),
        runs_left_(sizes_vary && has_small_steps() ? store.options.runs_before_specializing : 0) {
    for (const Attachment& each : schedule_.attachments)
      visit_epilogue(plan.steps[each.kernel], [&](const auto& /*spec*/, const Epilogue& own) {
        epilogues_.push_back(store.make([&](Module& module) {
          return write_epilogue(module, own, schedule_.tasks[each.nest].nest,
                                store.processor.vector_bytes());
        }));
      });
  }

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

  Vec<Routine> make_routines(bool has_fixed_sizes) const {
    const RoutineSource source{plan_, schedule_, fixed_, store_.processor.vector_bytes(),
                               has_fixed_sizes};
    Vec<Routine> routines;
    for (const Stretch& stretch : schedule_.stretches)
      if (stretch.is_routine)
        routines.push_back(
            store_.make([&](Module& module) { return write_stretch(module, source, stretch); }));
    return routines;
  }

  [[gnu::noinline]] void specialize() const {
    try {
      specialized_ = make_routines(true);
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
  Vec<Routine> epilogues_; ///< for each attachment
  std::list<std::string> labels_;
  Vec<Routine> first_;
  mutable Vec<Routine> specialized_;
  mutable std::atomic<const Vec<Routine>*> routines_;
  mutable std::atomic<Index> runs_left_;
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
      code =
          std::make_unique<PlanCode>(store_, plan, std::move(schedule), fixed, options.sizes_vary);
    });
    if (code != nullptr) code->take_over(plan);
    return code;
  }

  Array find_non_zero(const Array& x, CompileOptions options) override {
    constexpr Index worth_compiling = 4096; // elements; an estimate
    if (x.rank() == 0 || (options.is_optional && x.size() < worth_compiling) ||
        (x.dtype() == DType::f16 && !store_.processor.converts_float16()))
      return {};
    const Routine& routine = non_zero_routine(x.dtype(), options);
    if (routine.code == nullptr) return {};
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

  /// Without code if compiling it failed.
  const Routine& non_zero_routine(DType type, CompileOptions options) {
    const std::lock_guard lock(mutex_);
    if (const auto found = non_zero_.find(type); found != non_zero_.end()) return found->second;
    Routine routine;
    attempt(options, [&] {
      routine = store_.make([&](Module& module) {
        return write_non_zero(module, type, store_.processor.vector_bytes());
      });
    });
    return non_zero_[type] = routine;
  }

  CodeStore store_;
  std::map<DType, Routine> non_zero_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
