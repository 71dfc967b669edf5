// Runs one graph again and again, into the same arrays.
#pragma once

#include <optional>

#include <tenon/core/system/float_control.hpp>
#include <tenon/core/thread_pool.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/reused_outputs.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/exec/session/stages.hpp>
#include <tenon/rewrite/bound.hpp>

namespace tenon::inline TENON_ABI::detail {

/// While the inputs keep their shapes, a run allocates nothing. The exception is a graph with
/// control flow or sizes that depend on the data, which goes to a `Session`.
class StepRunner {
public:
  StepRunner(Graph graph, int threads) : graph_(std::move(graph)), threads_(threads) {
    if (threads != 1) pool_ = std::make_unique<ThreadPool>(threads);
  }

  /// `outputs` is empty or comes from the last run, and shares no memory with `inputs`.
  void run(Span<Array> inputs, Vec<Array>& outputs, Profile* profile) {
    const RunContext context{workspace_, pool_.get(), {}, profile};
    if (!session_ && !is_planned_for(inputs)) {
      outputs.clear();
      plan_for(inputs, context);
    }
    if (session_) outputs = session_->run(inputs, {}, profile);
    else if (outputs.empty()) outputs = plan_->run(inputs, context);
    else plan_->run(inputs, outputs, context);
  }

private:
  bool is_planned_for(Span<Array> inputs) const {
    if (!plan_) return false;
    for (Index i = 0; i < inputs.size(); ++i)
      if (!has_type(inputs[i], planned_[i].dtype, planned_[i].shape)) return false;
    return true;
  }

  void plan_for(Span<Array> inputs, const RunContext& context) {
    check_inputs(graph_, inputs);
    const auto scope = keeping_subnormals();
    const Vec<bool> is_signature = Vec<bool>::filled(inputs.size(), false);
    Graph special =
        simplify_bound(specialize(simplify_bound(graph_, {}), inputs, is_signature), {});
    if (!has_fixed_sizes(special)) {
      session_.emplace(graph_, SessionOptions{.threads = threads_});
      return;
    }
    plan_ =
        std::make_unique<ExecutablePlan>(std::move(special), KernelOptions{}, constants_, context);
    planned_.clear();
    for (const Array& input : inputs) planned_.push_back({input.dtype(), input.shape()});
  }

  Graph graph_;
  int threads_;
  std::unique_ptr<ThreadPool> pool_;
  Workspace workspace_;
  ConstantCache constants_;
  std::unique_ptr<ExecutablePlan> plan_;
  Vec<ArrayType> planned_;
  std::optional<Session> session_;
};

} // namespace tenon::inline TENON_ABI::detail
