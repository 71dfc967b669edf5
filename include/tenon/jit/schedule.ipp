#pragma once

#include <tenon/jit/coverage.hpp>
#include <tenon/jit/epilogues.hpp>
#include <tenon/jit/join_nests.hpp>
#include <tenon/jit/schedule.hpp>
#include <tenon/plan/arena.hpp>
#include <tenon/plan/lower/control.hpp>
#include <tenon/plan/lower/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

class Scheduler {
  using Kind = Task::Kind;

public:
  Scheduler(const Plan& plan, Span<std::byte*> fixed, const Processor& processor,
            CompileOptions options)
      : plan_(plan), options_(options), schedule_{{}, {}, plan.storages, plan.arena_bytes},
        mentions_(Vec<Ints>::filled(plan.storages.size(), {})) {
    for (Index number = 0; number < plan.steps.size(); ++number) {
      schedule_.tasks.push_back(task_for(number, fixed, processor));
      for (const Address& operand : plan.steps[number].operands)
        if (operand.storage != no_storage) mentions_[operand.storage].push_back(number);
    }
  }

  Schedule schedule() {
    bool has_joined = false;
    for (Index number = tasks().size() - 1; number >= 0; --number)
      while (join_a_producer(number)) has_joined = true;
    if (options_.is_optional) drop_what_does_not_pay();
    for (Index number = 0; number < tasks().size(); ++number) attach_to_kernel(number);
    if (has_joined || !schedule_.attachments.empty()) place_arena();
    for (Task& task : tasks())
      if (is_copy_in_place(task)) task.kind = Kind::nothing;
    cut_stretches();
    return std::move(schedule_);
  }

private:
  /// Longer routines compile more slowly, and are less often shared.
  static constexpr Index most_steps = 32;

  Vec<Task>& tasks() { return schedule_.tasks; }

  bool has_fixed_shape(Address weights) const {
    return !options_.sizes_vary || plan_.storages[weights.storage].space == Storage::Space::param ||
           plan_.storages[weights.storage].space == Storage::Space::constant;
  }

  static const GemmSpec& product_of(const Step& step) {
    if (step.kernel == kernel_id<MatmulStep>) return step.spec.as<GemmSpec>();
    return step.spec.as<RecurrentSpec>().product;
  }

  Task task_for(Index number, Span<std::byte*> fixed, const Processor& processor) const {
    const Step& step = plan_.steps[number];
    Task task{.steps = {number}};
    if (step.kernel == kernel_id<BeginRepeatStep>) task.kind = Kind::begin_repeat;
    if (step.kernel == kernel_id<EndRepeatStep>) task.kind = Kind::end_repeat;
    if (task.kind == Kind::kernel && step.choice.code == KernelChoice::Code::kernel) return task;
    const bool is_product = step.kernel == kernel_id<MatmulStep>;
    if ((is_product || step.kernel == kernel_id<RecurrentStep>) &&
        has_code(product_of(step), has_fixed_shape(step.operands[1])))
      task.kind = is_product ? Kind::product : Kind::recurrent;
    if (std::optional<SparsePattern> pattern = sparse_pattern_of(step, fixed)) {
      task.kind = Kind::sparse;
      task.pattern = std::move(*pattern);
    }
    std::optional<Nest> nest = nest_of(step, number);
    // Nothing improves on the copy kernel for a large copy.
    if (nest && has_code(*nest, processor) && (step.kernel != kernel_id<CopyStep> || pays(*nest))) {
      task.kind = Kind::nest;
      task.nest = std::move(*nest);
    }
    return task;
  }

  /// Whether the nest at `from` would read the same if it ran as part of that at `to`.
  bool can_wait(Index from, Index to) {
    for (Index number = from + 1; number <= to; ++number) {
      const Step& step = plan_.steps[number];
      if (tasks()[number].kind >= Kind::begin_repeat) return false;
      for (const Address& written : step.operands.span().from(step.reads))
        for (const Stream& read : tasks()[from].nest.streams.span().from(1))
          if (written.storage == read.address.storage) return false;
    }
    return true;
  }

  bool join_a_producer(Index number) {
    Task& consumer = tasks()[number];
    if (consumer.kind != Kind::nest) return false;
    for (Index read = 1; read < consumer.nest.streams.size(); ++read) {
      const Index storage = consumer.nest.streams[read].address.storage;
      const Ints& users = mentions_[storage];
      if (plan_.storages[storage].space != Storage::Space::arena || users.size() != 2) continue;
      Task& producer = tasks()[users[0]];
      if (users[0] >= number || producer.kind != Kind::nest ||
          producer.nest.streams[0].address.storage != storage || !can_wait(users[0], number))
        continue;
      std::optional<Nest> nest = joined(producer.nest, consumer.nest, read);
      if (!nest || !pays_joined(*nest)) continue;
      consumer.nest = std::move(*nest);
      consumer.steps = concatenated(producer.steps, consumer.steps);
      producer.kind = Kind::nothing;
      return true;
    }
    return false;
  }

  /// This pays whatever the nest's size: it saves a pass, and all alike share their code.
  void attach_to_kernel(Index number) {
    Task& task = tasks()[number];
    if (task.kind == Kind::nothing || task.steps.size() > 1 || task.nest.operations() == 0) return;
    const Index storage = task.nest.streams.back().address.storage;
    const Ints& users = mentions_[storage];
    if (plan_.storages[storage].space != Storage::Space::arena || users.size() != 2 ||
        users[0] >= number || tasks()[users[0]].kind != Kind::kernel ||
        plan_.steps[users[0]].choice.code == KernelChoice::Code::kernel ||
        !can_be_epilogue(task.nest, plan_.storages[storage].bytes))
      return;
    visit_epilogue(plan_.steps[users[0]], [&](const auto& /*spec*/, const Epilogue& /*own*/) {
      schedule_.attachments.push_back({users[0], number});
      task.kind = Kind::nothing;
    });
  }

  /// Lays the arena out for what the tasks touch.
  void place_arena() {
    Vec<Step> accesses;
    for (Index number = 0; number < tasks().size(); ++number) {
      const Task& task = tasks()[number];
      const Step& step = plan_.steps[number];
      Step access;
      if (task.steps.size() > 1) {
        for (const Stream& stream : task.nest.streams) access.operands.push_back(stream.address);
      } else if (task.kind != Kind::nothing) {
        access.operands = step.operands;
        access.reads = step.reads;
        access.overwrites = step.overwrites;
      }
      accesses.push_back(std::move(access));
    }
    for (const auto [kernel, nest] : schedule_.attachments)
      accesses[kernel].operands.back() = plan_.steps[nest].operands.back();
    schedule_.arena_bytes = ArenaLayout(schedule_.storages, Storage::Space::arena)
                                .place(accesses, plan_.borrows_outputs);
  }

  /// Each task takes milliseconds to compile, so it must have its share of the time.
  void drop_what_does_not_pay() {
    constexpr Index most_tasks = 150; // which bounds the time that compiling a plan takes
    Index total = 0;
    for (const Step& step : plan_.steps) total += nanoseconds_of(step);
    for (Index number = 0; number < tasks().size(); ++number) {
      Task& task = tasks()[number];
      const Step& step = plan_.steps[number];
      if (task.kind < Kind::nest || task.kind > Kind::recurrent || task.steps.size() > 1) continue;
      if (step.choice.code == KernelChoice::Code::generated) continue;
      const bool is_faster = task.kind == Kind::nest     ? pays(task.nest)
                             : task.kind == Kind::sparse ? pays(task.pattern)
                                                         : pays(product_of(step));
      if (!is_faster || nanoseconds_of(step) * most_tasks < total) task.kind = Kind::kernel;
    }
  }

  bool is_copy_in_place(const Task& task) const {
    const Step& step = plan_.steps[task.steps.back()];
    if (task.kind != Kind::nest || task.steps.size() > 1 || step.kernel != kernel_id<CopyStep>)
      return false;
    const auto position = [&](Address operand) {
      const Storage& storage = schedule_.storages[operand.storage];
      return storage.space == Storage::Space::arena && storage.host_output < 0
                 ? storage.position + operand.offset
                 : -1;
    };
    return position(step.operands[0]) >= 0 &&
           position(step.operands[0]) == position(step.operands[1]);
  }

  /// A loop is never cut, and calls its kernels itself.
  void cut_stretches() {
    Vec<Stretch>& stretches = schedule_.stretches;
    Index depth = 0;
    for (Index number = 0; number < tasks().size(); ++number) {
      const Kind kind = tasks()[number].kind;
      const bool is_routine = depth > 0 || kind != Kind::kernel;
      const bool goes_on = !stretches.empty() && stretches.back().last == number &&
                           stretches.back().is_routine == is_routine &&
                           (depth > 0 || number - stretches.back().first < most_steps);
      if (goes_on) ++stretches.back().last;
      else if (kind != Kind::nothing) stretches.push_back({number, number + 1, is_routine});
      depth += kind == Kind::begin_repeat ? 1 : kind == Kind::end_repeat ? -1 : 0;
    }
  }

  const Plan& plan_;
  CompileOptions options_;
  Schedule schedule_;
  Vec<Ints> mentions_; ///< for each storage, the steps that have it as an operand
};

TENON_DECL Schedule make_schedule(const Plan& plan, Span<std::byte*> fixed,
                                  const Processor& processor, CompileOptions options) {
  return Scheduler(plan, fixed, processor, options).schedule();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
