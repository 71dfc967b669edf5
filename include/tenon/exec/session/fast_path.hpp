// The quick way through a session whose run is one plan, for inputs like those of the last run.
// A small model's arithmetic takes less time than a few allocations do.
#pragma once

#include <tenon/exec/held_state.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/reused_outputs.hpp>

namespace tenon::inline TENON_ABI::detail {

class FastPath {
public:
  FastPath() = default;

  /// `inputs` have been checked, and `used` says which of them the plan takes.
  FastPath(std::shared_ptr<const ExecutablePlan> plan, Span<Array> inputs, IntSpan used)
      : plan_(std::move(plan)), used_(used),
        boundary_(Vec<void*>::filled(used.size() + plan_->outputs().size(), nullptr)) {
    for (const Array& input : inputs) inputs_.push_back({input.dtype(), input.shape()});
  }

  /// `state`, whose shapes are fixed, stands for the last of the plan's inputs and outputs.
  bool suits(Span<Array> inputs, const HeldState& state = {}) const {
    if (plan_ == nullptr || inputs.size() + state.size() != inputs_.size()) return false;
    for (Index i = 0; i < inputs.size(); ++i)
      if (!has_type(inputs[i], inputs_[i].dtype, inputs_[i].shape)) return false;
    return true;
  }

  void run(Span<Array> inputs, Vec<Array>& outputs, const RunContext& context,
           const HeldState& state = {}) {
    const Span<ArrayType> types = plan_->outputs().first(plan_->outputs().size() - state.size());
    if (can_write(types, outputs, inputs)) write(inputs, outputs, context, state);
    else write_anew(types, inputs, outputs, context, state);
  }

private:
  static bool can_write(Span<ArrayType> types, Span<Array> outputs, Span<Array> inputs) {
    if (outputs.size() != types.size()) return false;
    for (Index i = 0; i < types.size(); ++i)
      if (!may_write_over(outputs, i, types[i].dtype, types[i].shape, inputs)) return false;
    return true;
  }

  void write(Span<Array> inputs, Span<Array> outputs, const RunContext& context,
             const HeldState& state) {
    void** next = boundary_.data();
    for (const Index position : used_)
      *next++ = position < inputs.size() ? inputs[position].data()
                                         : state.input(position - inputs.size());
    for (const Array& output : outputs) *next++ = output.data();
    for (Index i = 0; i < state.size(); ++i) *next++ = state.output(i);
    plan_->run_at(boundary_.data(), boundary_.data() + used_.size(), context);
  }

  [[gnu::noinline]] void write_anew(Span<ArrayType> types, Span<Array> inputs, Vec<Array>& outputs,
                                    const RunContext& context, const HeldState& state) {
    Vec<Array> results;
    for (const ArrayType& type : types)
      results.push_back(room_for_output(outputs, results.size(), type.dtype, type.shape, inputs));
    write(inputs, results, context, state);
    deliver(std::move(results), outputs);
  }

  std::shared_ptr<const ExecutablePlan> plan_;
  Vec<ArrayType> inputs_;
  Ints used_;
  Vec<void*> boundary_;
};

} // namespace tenon::inline TENON_ABI::detail
