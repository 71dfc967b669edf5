#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/shared_constants.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/reference/loop_run.hpp>
#include <tenon/plan/control_nodes.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Plan plan_at_run_time(Graph& graph, const KernelOptions& options) {
  return at_best_level([&](auto level) { return plan_at(level, graph, options); });
}

inline StepFunction find_step_function(Hash kernel) {
  return at_best_level([&](auto level) { return step_function_at(level, kernel); });
}

/// These keep their addresses from run to run. Unlike those of a static plan, the constants are not
/// one block, as each may be shared with plans for other sizes.
inline bool is_fixed_at_load(Storage::Space space) {
  return space == Storage::Space::param || space == Storage::Space::literal ||
         space == Storage::Space::constant;
}

inline std::byte* at_least(Buffer& buffer, Index bytes) {
  if (!buffer || buffer.size() < bytes) {
    buffer = {};
    buffer = Buffer(bytes);
  }
  return buffer.data();
}

inline Workers workers_for(const Plan& plan, const RunContext& context) {
  Workers workers{context.runner, nullptr, plan.scratch_bytes,
                  context.cancellation.is_possible() ? &context.cancellation : nullptr};
  workers.scratch = at_least(context.workspace.scratch, workers.threads() * plan.scratch_bytes);
  return workers;
}

inline Ints find_repeat_ends(Span<Step> steps) {
  constexpr Hash begin_id = hash_text(begin_repeat_name);
  constexpr Hash end_id = hash_text(end_repeat_name);
  Ints ends = Ints::filled(steps.size(), 0);
  Ints open;
  for (Index number = 0; number < steps.size(); ++number) {
    if (steps[number].kernel == begin_id) open.push_back(number);
    if (steps[number].kernel != end_id) continue;
    ends[open.back()] = number;
    open.pop_back();
  }
  return ends;
}

/// Puts constants together in blocks large enough for huge pages, from which weights are read a
/// third faster, yet small enough that one which outlives its neighbours holds little.
class ConstantBlocks {
public:
  /// It has its memory after `allocate`.
  std::shared_ptr<HeldConstant> add(Index bytes) {
    constexpr Index block_bytes = Index{16} << 20;
    if (bytes_ >= block_bytes) allocate();
    waiting_.push_back(std::make_shared<HeldConstant>(HeldConstant{{}, bytes_}));
    bytes_ += round_up(bytes, buffer_alignment);
    return waiting_.back();
  }

  void allocate() {
    if (waiting_.empty()) return;
    const Buffer block(bytes_);
    for (const std::shared_ptr<HeldConstant>& constant : waiting_) constant->block = block;
    waiting_.clear();
    bytes_ = 0;
  }

private:
  std::vector<std::shared_ptr<HeldConstant>> waiting_;
  Index bytes_ = 0;
};

TENON_DECL ExecutablePlan::ExecutablePlan(Graph graph, const KernelOptions& options,
                                          ConstantCache& cache, const RunContext& context)
    : plan_(plan_at_run_time(graph, options)), repeat_ends_(find_repeat_ends(plan_.steps)) {
  for (const Step& step : plan_.steps) functions_.push_back(find_step_function(step.kernel));
  for (const Graph::Output& output : graph.outputs())
    outputs_.push_back({graph[output.id].dtype, graph[output.id].shape});
  std::vector<const void*> params(static_cast<std::size_t>(graph.params().size()));
  params_.resize(static_cast<std::size_t>(plan_.storages.size()));
  for (Index i = 0; i < plan_.storages.size(); ++i) {
    const Location at = locate(plan_, {i, 0});
    if (Array& param = params_[static_cast<std::size_t>(i)]; at.space == Storage::Space::param) {
      param = bound_value(graph, graph[graph.params()[at.number]]);
      params[static_cast<std::size_t>(at.number)] = param.data();
    }
    const bool is_given = at.space == Storage::Space::param || at.space == Storage::Space::literal;
    void* const address =
        is_given ? address_at(at, {.params = params.data()}, plan_.literals.data()) : nullptr;
    fixed_.push_back(static_cast<std::byte*>(address));
  }
  // Packing outlasts a deadline, or runs that each have a short one would never get past it.
  load_constants(cache, options,
                 {context.workspace, context.runner, {.cancel = context.limits.cancel}});
  plan_.prologue.clear();
}

TENON_DECL void ExecutablePlan::load_constants(ConstantCache& cache, const KernelOptions& options,
                                               const RunContext& context) {
  std::erase_if(cache, [](const auto& entry) { return entry.second.expired(); });
  const Vec<Hash> weights = weights_behind(plan_, params_);
  ConstantCache added;
  ConstantCache shared;
  ConstantBlocks blocks;
  constants_.resize(fixed_.size());
  Vec<bool> is_wanted = Vec<bool>::filled(plan_.storages.size(), false);
  const auto key_of = [&](Index i) {
    return SharedConstants::key(plan_.storages[i], weights[i], options);
  };
  for (Index i = 0; i < plan_.storages.size(); ++i) {
    if (plan_.storages[i].space != Storage::Space::constant) continue;
    constants_[static_cast<std::size_t>(i)] = cache[key_of(i)].lock();
    is_wanted[i] = constants_[static_cast<std::size_t>(i)] == nullptr;
  }
  const Vec<Hash> contents = contents_behind(plan_, params_, is_wanted);
  for (Index i = 0; i < plan_.storages.size(); ++i) {
    if (!is_wanted[i]) continue;
    std::shared_ptr<HeldConstant>& constant = constants_[static_cast<std::size_t>(i)];
    // What is made of literals alone is small, and no other model is trusted to have made it.
    const bool is_shared = weights[i] != 0;
    const Hash key = mix(key_of(i), contents[i]);
    if (is_shared) constant = SharedConstants::find(key);
    is_wanted[i] = constant == nullptr;
    if (is_wanted[i]) constant = blocks.add(plan_.storages[i].bytes);
    if (is_wanted[i] && is_shared) shared[key] = constant;
    (is_wanted[i] ? added : cache)[key_of(i)] = constant;
  }
  blocks.allocate();
  for (std::size_t i = 0; i < constants_.size(); ++i)
    if (constants_[i] != nullptr) fixed_[i] = constants_[i]->block.data() + constants_[i]->offset;

  std::vector<const Step*> needed;
  for (Index i = plan_.prologue.size() - 1; i >= 0; --i) {
    const Step& step = plan_.prologue[i];
    bool is_needed = false;
    for (const Address& written : step.operands.span().from(step.reads))
      is_needed = is_needed || (written.storage != no_storage && is_wanted[written.storage]);
    if (!is_needed) continue;
    needed.push_back(&step);
    for (const Address& read : step.operands.span().first(step.reads))
      if (read.storage != no_storage &&
          plan_.storages[read.storage].space == Storage::Space::prologue)
        is_wanted[read.storage] = true;
  }
  if (needed.empty()) return;
  const Buffer temporaries(plan_.prologue_bytes);
  const PlanMemory memory{.arena = temporaries.data(), .workers = workers_for(plan_, context)};
  for (auto step = needed.rbegin(); step != needed.rend(); ++step)
    call_kernel(**step, find_step_function((*step)->kernel), memory, context.workspace.operands);
  // Only now, so that a failed prologue leaves nothing half written behind.
  for (const auto& [key, constant] : added) cache[key] = constant;
  SharedConstants::add(shared);
}

TENON_DECL void ExecutablePlan::compile(PlanCompiler& compiler, CompileOptions options) {
  compiled_ = compiler.compile(plan_, fixed_, options);
}

TENON_DECL void* ExecutablePlan::address_of(Address operand, const PlanMemory& memory) const {
  const Location at = locate(plan_, operand);
  if (!is_fixed_at_load(at.space)) return address_at(at, memory, nullptr);
  return fixed_[static_cast<std::size_t>(operand.storage)] + operand.offset;
}

TENON_DECL void ExecutablePlan::call_kernel(const Step& step, StepFunction function,
                                            const PlanMemory& memory,
                                            std::vector<void*>& operands) const {
  operands.clear();
  for (const Address& operand : step.operands) operands.push_back(address_of(operand, memory));
  with_context([&] { return describe_node(step.node_name, step.op); },
               [&] {
                 const Status status =
                     step.choice.one_thread
                         ? function(step.spec, {operands.data(), memory.workers.alone()})
                         : function(step.spec, {operands.data(), memory.workers});
                 if (memory.workers.cancellation != nullptr) memory.workers.cancellation->check();
                 if (status != Status::ok) fail(ErrorKind::bad_input, describe(status));
               });
}

TENON_DECL Vec<Array> ExecutablePlan::allocate_outputs() const {
  Vec<Array> outputs;
  for (const ArrayType& type : outputs_)
    outputs.push_back(Array::uninitialized(type.dtype, type.shape));
  return outputs;
}

TENON_DECL Vec<Array> ExecutablePlan::run(Span<Array> inputs, const RunContext& context) const {
  Vec<Array> outputs = allocate_outputs();
  run(inputs, outputs, context);
  return outputs;
}

TENON_DECL void ExecutablePlan::run(Span<Array> inputs, Span<Array> outputs,
                                    const RunContext& context) const {
  std::vector<void*>& boundary = context.workspace.boundary;
  boundary.clear();
  for (const Span<Array> arrays : {inputs, outputs})
    for (const Array& array : arrays) boundary.push_back(array.data());
  run_at(boundary.data(), boundary.data() + inputs.size(), context);
}

TENON_DECL void ExecutablePlan::run_at(void* const* inputs, void* const* outputs,
                                       const RunContext& context) const {
  const PlanMemory memory{.inputs = inputs,
                          .outputs = outputs,
                          .arena = at_least(context.workspace.arena, plan_.arena_bytes),
                          .workers = workers_for(plan_, context)};
  if (compiled_ != nullptr) compiled_->run(*this, memory, context);
  else run_steps(0, plan_.steps.size(), memory, context);
  context.cancellation.check();
}

TENON_DECL void ExecutablePlan::run_steps(Index first, Index last, const PlanMemory& memory,
                                          const RunContext& context) const {
  for (Index number = first; number < last; ++number) {
    const Index end = repeat_ends_[number];
    if (end == 0) {
      run_step(number, memory, context);
      continue;
    }
    const Step& begin = plan_.steps[number];
    const auto operand = [&](Index i) { return address_of(begin.operands[i], memory); };
    const bool is_loop = begin.op != ops::if_else.name;
    Index trip = 0;
    begin.spec.as<RepeatSpec>().repeat(operand(0), operand(1), operand(2), [&] {
      if (is_loop) check_limits(context.limits, trip++);
      run_steps(number + 1, end, memory, context);
    });
    number = end;
  }
}

TENON_DECL void ExecutablePlan::run_step(Index number, const PlanMemory& memory,
                                         const RunContext& context) const {
  const Step& step = plan_.steps[number];
  context.timed(
      [&] {
        return ProfileEvent{.node = join(step.node_name),
                            .op = join(step.op),
                            .kernel = join(step.kernel_name),
                            .flops = step.flops,
                            .bytes = step.bytes,
                            .layer = join(step.layer),
                            .choice = step.choice};
      },
      [&] {
        call_kernel(step, functions_[static_cast<std::size_t>(number)], memory,
                    context.workspace.operands);
      });
}

} // namespace tenon::inline TENON_ABI::detail
