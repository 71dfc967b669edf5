#pragma once

#include <forward_list>

#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/program.hpp>
#include <tenon/exec/session.hpp>
#include <tenon/exec/shortcut.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

class SessionState {
public:
  SessionState(Graph given, const SessionOptions& chosen)
      : graph(std::move(given)), options(chosen) {
    if (options.max_cached_plans < 1)
      fail("max_cached_plans must be at least 1, not ", options.max_cached_plans);
    if (options.backend == Backend::jit && options.jit == nullptr)
      fail("Backend::jit needs a Jit, from <tenon/jit.hpp>, in the session's options");
    if (options.threads != 1) pool_ = std::make_unique<ThreadPool>(options.threads);
    const Ints uses = count_uses(graph);
    for (const NodeId id : graph.params())
      if (uses[id] != 0) bound_value(graph, graph[id]);
    if (options.backend == Backend::reference) return;
    Graph simplified = simplify_bound(graph, options.rewrites);
    options.rewrites.report = nullptr;
    program_ = std::make_unique<Program>(
        std::move(simplified),
        ProgramOptions{options.max_cached_plans, options.kernels, options.rewrites,
                       options.backend == Backend::kernels ? nullptr : options.jit.get(),
                       options.backend != Backend::jit});
  }

  const Graph graph;
  SessionOptions options;

  void run(Span<Array> inputs, Vec<Array>& outputs, const RunLimits& limits, Profile* profile) {
    if (program_ == nullptr) {
      outputs = evaluate(graph, inputs, limits);
      return;
    }
    const Lease lease(*this);
    Seat& seat = lease.seat();
    const RunContext context{seat.workspace, pool_.get(), limits, profile};
    if (!seat.shortcut.suits(inputs) && !find_shortcut(inputs, seat.shortcut, context))
      outputs = run_stages(inputs, context);
    else seat.shortcut.run(inputs, outputs, context);
  }

private:
  /// What one run at a time uses.
  struct Seat {
    Workspace workspace;
    Shortcut shortcut;
  };

  /// Holds a seat. The first costs no lock, and is the only one unless runs overlap.
  class Lease {
  public:
    explicit Lease(SessionState& state) : state_(state) {
      if (state.is_first_taken_.exchange(true, std::memory_order_acquire)) take_spare();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (spare_.empty()) state_.is_first_taken_.store(false, std::memory_order_release);
      else return_spare();
    }

    Seat& seat() const { return spare_.empty() ? state_.first_ : spare_.front(); }

  private:
    [[gnu::noinline]] void take_spare() {
      const std::lock_guard lock(state_.mutex_);
      if (state_.spares_.empty()) spare_.emplace_front();
      else
        spare_.splice_after(spare_.before_begin(), state_.spares_, state_.spares_.before_begin());
    }
    [[gnu::noinline]] void return_spare() {
      const std::lock_guard lock(state_.mutex_);
      state_.spares_.splice_after(state_.spares_.before_begin(), spare_);
    }

    SessionState& state_;
    mutable std::forward_list<Seat> spare_;
  };

  [[gnu::noinline]] bool find_shortcut(Span<Array> inputs, Shortcut& shortcut,
                                       const RunContext& context) {
    check_inputs(graph, inputs);
    if (!program_->is_one_plan()) return false;
    shortcut = program_->shortcut_for(inputs, context);
    return true;
  }

  [[gnu::noinline]] Vec<Array> run_stages(Span<Array> inputs, const RunContext& context) {
    Vec<Array> outputs = program_->run(inputs, context);
    for (Array& output : outputs)
      if (!output.is_sole_owner()) output = output.clone();
    return outputs;
  }

  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Program> program_;
  std::atomic<bool> is_first_taken_ = false;
  Seat first_;
  std::forward_list<Seat> spares_;
  std::mutex mutex_;
};

} // namespace detail

TENON_DECL Session::Session(Graph graph, const SessionOptions& options)
    : state_(std::make_shared<detail::SessionState>(std::move(graph), options)) {}

TENON_DECL Vec<Array> Session::run(Span<Array> inputs, const RunLimits& limits,
                                   Profile* profile) const {
  Vec<Array> outputs;
  state_->run(inputs, outputs, limits, profile);
  return outputs;
}

TENON_DECL void Session::run_into(Span<Array> inputs, Vec<Array>& outputs,
                                  const RunLimits& limits) const {
  state_->run(inputs, outputs, limits, nullptr);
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
  changed.set_weights(weights);
  *this = Session(std::move(changed), state_->options);
}

TENON_DECL const Graph& Session::graph() const { return state_->graph; }

} // namespace tenon::inline TENON_ISA
