#pragma once

#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/program.hpp>
#include <tenon/exec/session.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

class SessionState {
public:
  SessionState(Graph given, const SessionOptions& chosen)
      : graph(std::move(given)), options(chosen) {
    if (options.max_cached_plans < 1)
      fail("max_cached_plans must be at least 1, not ", options.max_cached_plans);
    if (options.threads != 1) pool_ = std::make_unique<ThreadPool>(options.threads);
    const Ints uses = count_uses(graph);
    for (const NodeId id : graph.params())
      if (uses[id] != 0) bound_value(graph, graph[id]);
    if (options.backend == Backend::reference) return;
    Graph simplified = simplify_bound(graph, options.rewrites);
    options.rewrites.report = nullptr;
    program_ = std::make_unique<Program>(
        std::move(simplified),
        ProgramOptions{options.max_cached_plans, options.kernels, options.rewrites});
  }

  const Graph graph;
  SessionOptions options;

  Vec<Array> run(Span<Array> inputs, const RunLimits& limits, Profile* profile) {
    if (program_ == nullptr) return evaluate(graph, inputs, limits);
    check_inputs(graph, inputs);
    std::unique_ptr<Workspace> workspace = take_workspace();
    Vec<Array> outputs = program_->run(inputs, {*workspace, pool_.get(), limits, profile});
    for (Array& output : outputs)
      if (!output.is_sole_owner()) output = output.clone();
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(workspace));
    return outputs;
  }

private:
  std::unique_ptr<Workspace> take_workspace() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Workspace>();
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Program> program_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  std::mutex mutex_;
};

} // namespace detail

TENON_DECL Session::Session(Graph graph, const SessionOptions& options)
    : state_(std::make_shared<detail::SessionState>(std::move(graph), options)) {}

TENON_DECL Vec<Array> Session::run(Span<Array> inputs, const RunLimits& limits,
                                   Profile* profile) const {
  return state_->run(inputs, limits, profile);
}

TENON_DECL Weights Session::run_named(const Weights& inputs, const RunLimits& limits) const {
  Vec<Array> ordered = Vec<Array>::filled(graph().inputs().size(), {});
  for (const auto& [name, value] : inputs) {
    const NodeId id = graph().find(name);
    if (id == detail::no_node || !graph()[id].is(ops::input))
      detail::fail("the model has no input '", name, "'");
    ordered[graph()[id].payload] = value;
  }
  const Vec<Array> results = run(ordered, limits);
  Weights outputs;
  for (Index i = 0; i < results.size(); ++i)
    outputs.emplace(graph().outputs()[i].name.view(), results[i]);
  return outputs;
}

TENON_DECL void Session::set_weights(const Weights& weights) {
  Graph changed = graph();
  for (const auto& [name, value] : weights) changed.set_weight(name, value);
  *this = Session(std::move(changed), state_->options);
}

TENON_DECL const Graph& Session::graph() const { return state_->graph; }

} // namespace tenon::inline TENON_ISA
