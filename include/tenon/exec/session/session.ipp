#pragma once

#include <algorithm>
#include <forward_list>

#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/cache/decoder.hpp>
#include <tenon/exec/in_place_state.hpp>
#include <tenon/exec/session/fast_path.hpp>
#include <tenon/exec/session/lock_unless.hpp>
#include <tenon/exec/session/program_variants.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/exec/session/tuning.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/rewrite/run_count.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// A graph made ready to run with one set of weights. A run keeps it alive.
struct PreparedGraph {
  PreparedGraph(Graph source, const SessionOptions& options)
      : given(std::move(source)), draws(draws_from_weight(given)),
        graph(draws ? with_run_count(given) : given) {
    const Ints uses = count_uses(graph);
    for (const NodeId id : graph.params())
      if (uses[id] != 0) bound_value(graph, graph[id]);
    const int threads = options.pool != nullptr ? options.pool->threads : options.threads;
    const InPlaceState held(following_tuning(graph, threads, options.kernels),
                            options.backend != Backend::reference);
    slots = held.slots;
    for (const StateSlot& slot : slots) has_windows = has_windows || slot.is_window();
    RewriteOptions unreported = options.rewrites;
    unreported.report = nullptr;
    const ProgramOptions planning{options.max_cached_plans, options.kernels, unreported,
                                  options.backend == Backend::kernels ? nullptr : options.jit.get(),
                                  options.backend != Backend::jit};
    const bool is_planned = options.backend != Backend::reference;
    if (std::ranges::any_of(slots, [](const StateSlot& slot) { return !is_static(slot.shape); }))
      decoder =
          std::make_unique<Decoder>(held.graph, is_planned ? std::optional(planning) : std::nullopt,
                                    options.max_cache_length);
    if (!is_planned) return;
    interface = held.graph.empty_like();
    Copier(held.graph, interface).copy_inputs();
    const auto scope = keeping_subnormals();
    program =
        std::make_unique<ProgramVariants>(simplify_bound(held.graph, options.rewrites), planning);
  }

  Graph given;
  bool draws; ///< whether `graph` also takes the count of runs
  Graph graph;
  Vec<StateSlot> slots;
  bool has_windows = false;
  Graph interface; ///< only the inputs of the program
  /// Takes state as `InPlaceState` has it. Null for the reference back end.
  std::unique_ptr<ProgramVariants> program;
  std::unique_ptr<Decoder> decoder; ///< null unless some state has open sizes
};

/// All that one stream carries from run to run.
struct HeldStream {
  HeldState state;
  HeldCaches caches = {};

  Weights values(const Graph& graph) const {
    Weights all = state.values();
    for (const auto& [input, cache] : caches.by_input)
      all.find(graph[graph.inputs()[input]].name)->second = cache.contents();
    return all;
  }
};

class SessionState {
public:
  SessionState(Graph given, const SessionOptions& options)
      : options_(options), graph_(with_state_last(std::move(given))) {
    if (options.max_cached_plans < 1)
      fail(ErrorKind::bad_input, "max_cached_plans must be at least 1, not ",
           options.max_cached_plans);
    if (options.backend == Backend::jit && options.jit == nullptr)
      fail(ErrorKind::bad_input,
           "Backend::jit needs a Jit, from <tenon/jit.hpp>, in the session's options");
    if (options.max_cache_length < 1)
      fail(ErrorKind::bad_input, "max_cache_length must be at least 1, not ",
           options.max_cache_length);
    if (options.pool != nullptr) pool_ = options.pool;
    else if (options.threads != 1) pool_ = std::make_shared<ThreadPool>(options.threads);
    publish(std::make_shared<PreparedGraph>(graph_, options_));
    options_.rewrites.report = nullptr;
    held_.state = HeldState(prepared_->slots);
  }

  SessionState(const SessionState& other)
      : options_(other.options_), pool_(other.pool_), prepared_(other.prepared()),
        graph_(prepared_->given), run_count_(other.run_count_), newest_(prepared_.get()),
        held_(other.with_state([](const HeldStream& stream) { return stream; })) {}
  SessionState& operator=(const SessionState&) = delete;
  ~SessionState() = default;

  /// Only its weights ever change.
  const Graph& graph() const { return graph_; }

  void run(Span<Array> inputs, Vec<Array>& outputs, const RunLimits& limits, Profile* profile) {
    const SlotGuard guard(*this);
    RunSlot& slot = guard.slot();
    if (slot.prepared.get() != newest_.load(std::memory_order_acquire)) [[unlikely]]
      slot.take(prepared());
    const RunContext context{slot.workspace, pool_.get(), limits, profile};
    context.cancellation.check();
    if (slot.prepared->draws) [[unlikely]]
      run_counted(slot, inputs, outputs, context);
    else dispatch(slot, inputs, outputs, context);
  }

  /// Calls `use(stream)` while no run has it.
  template <class Use>
  auto with_state(const Use& use) const -> std::invoke_result_t<Use, HeldStream&> {
    const std::lock_guard lock(holding_);
    return use(held_);
  }

  Weights state_values() const {
    const auto current = prepared();
    return with_state([&](const HeldStream& held) { return held.values(current->graph); });
  }

  void set_weights(const Weights& weights) {
    const std::lock_guard lock(changing_);
    Graph changed = graph_;
    changed.set_weights(weights);
    Ints replaced;
    for (const NodeId id : changed.params())
      if (weights.contains(changed[id].name) ||
          changed.value_of(changed[id]).data() != graph_.value_of(graph_[id]).data())
        replaced.push_back(id);
    // Plans are made later, by when the caller may have changed its arrays.
    for (const NodeId id : replaced)
      changed.param(changed[id].name, changed.value_of(changed[id]).clone());
    publish(std::make_shared<PreparedGraph>(changed, options_));
    for (const NodeId id : replaced) graph_.param(changed[id].name, changed.value_of(changed[id]));
    // So that the old weights are freed now, unless a run has them.
    const SlotGuard guard(*this);
    guard.slot().take(nullptr);
    const std::lock_guard spares_lock(mutex_);
    for (RunSlot& spare : spares_) spare.take(nullptr);
  }

private:
  /// What one run at a time uses.
  struct RunSlot {
    std::shared_ptr<const PreparedGraph> prepared;
    Workspace workspace;
    FastPath fast_path;
    Array run_count;
    Vec<Array> counted_inputs; ///< kept for its memory

    void take(std::shared_ptr<const PreparedGraph> next) {
      fast_path = {};
      prepared = std::move(next);
    }
  };

  /// Holds a slot. The first costs no lock, and is the only one unless runs overlap.
  class SlotGuard {
  public:
    explicit SlotGuard(SessionState& state) : state_(state) {
      if (state.is_first_taken_.exchange(true, std::memory_order_acquire)) take_spare();
    }
    SlotGuard(const SlotGuard&) = delete;
    SlotGuard& operator=(const SlotGuard&) = delete;
    ~SlotGuard() {
      if (spare_.empty()) state_.is_first_taken_.store(false, std::memory_order_release);
      else return_spare();
    }

    RunSlot& slot() const { return spare_.empty() ? state_.first_ : spare_.front(); }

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
    mutable std::forward_list<RunSlot> spare_;
  };

  [[gnu::noinline]] std::shared_ptr<const PreparedGraph> prepared() const {
    const std::lock_guard lock(mutex_);
    return prepared_;
  }

  void publish(std::shared_ptr<const PreparedGraph> next) {
    const std::lock_guard lock(mutex_);
    prepared_.swap(next);
    newest_.store(prepared_.get(), std::memory_order_release);
  }

  [[gnu::noinline]] void run_counted(RunSlot& slot, Span<Array> inputs, Vec<Array>& outputs,
                                     const RunContext& context) {
    const Graph& given = slot.prepared->given;
    const Index ordinary = given.inputs().size() - slot.prepared->slots.size();
    if (inputs.size() != given.inputs().size() && inputs.size() != ordinary)
      check_inputs(given, inputs);
    if (!slot.run_count.has_value()) slot.run_count = Array(DType::i64, {1});
    // Seeds lie far apart among the counts.
    const auto first = options_.seed == 0 ? 0 : static_cast<std::uint32_t>(mix(0, options_.seed));
    slot.run_count.set(0, static_cast<Index>(first) + run_count_->fetch_add(1));
    Vec<Array>& all = slot.counted_inputs;
    all.resize(0);
    all.append(inputs);
    all.insert(ordinary, slot.run_count);
    dispatch(slot, all, outputs, context);
    all.resize(0);
  }

  void dispatch(RunSlot& slot, Span<Array> inputs, Vec<Array>& outputs, const RunContext& context) {
    const Index ordinary = slot.prepared->graph.inputs().size() - slot.prepared->slots.size();
    if (!slot.prepared->slots.empty() && inputs.size() <= ordinary)
      step_held(slot, inputs, outputs, context);
    else if (slot.prepared->has_windows) run_with_given_windows(slot, inputs, outputs, context);
    else if (slot.fast_path.suits(inputs)) slot.fast_path.run(inputs, outputs, context);
    else run_afresh(slot, inputs, outputs, context);
  }

  void step_held(RunSlot& slot, Span<Array> inputs, Vec<Array>& outputs,
                 const RunContext& context) {
    const auto lock = lock_unless(context.cancellation, holding_);
    step(slot, inputs, outputs, held_, context);
  }

  /// The program takes windows as they are held, not as they were declared.
  [[gnu::noinline]] static void run_with_given_windows(RunSlot& slot, Span<Array> inputs,
                                                       Vec<Array>& outputs,
                                                       const RunContext& context) {
    check_inputs(slot.prepared->graph, inputs);
    const Index ordinary = inputs.size() - slot.prepared->slots.size();
    Weights given;
    for (Index i = ordinary; i < inputs.size(); ++i)
      given.emplace(slot.prepared->slots[i - ordinary].name.view(), inputs[i]);
    HeldStream stream{HeldState(slot.prepared->slots)};
    stream.state.set_values(given);
    Vec<Array> results;
    step(slot, inputs.first(ordinary), results, stream, context);
    const Weights next = stream.values(slot.prepared->graph);
    for (const StateSlot& part : slot.prepared->slots)
      results.push_back(next.find(part.name.view())->second);
    deliver(std::move(results), outputs);
  }

  static void step(RunSlot& slot, Span<Array> inputs, Vec<Array>& outputs, HeldStream& stream,
                   const RunContext& context) {
    HeldState& state = stream.state;
    if (state.has_fixed_shapes() && slot.fast_path.suits(inputs, state)) {
      slot.fast_path.run(inputs, outputs, context, state);
      return state.advance();
    }
    const Graph& graph = slot.prepared->graph;
    Vec<Array> all = inputs;
    all.resize(graph.inputs().size() - state.size());
    Vec<Array> results = Vec<Array>::filled(graph.outputs().size() - state.size(), {});
    for (Index i = 0; i < state.size(); ++i) {
      all.push_back(state.input_array(i));
      results.push_back(state.output_array(i));
    }
    Decoder* const decoder = slot.prepared->decoder.get();
    const Index appended =
        decoder == nullptr ? 0 : decoder->run_in_place(all, results, stream.caches, context);
    if (appended == 0) run_afresh(slot, all, results, context);
    if (appended == 0 && decoder != nullptr) decoder->require_room(results);
    for (Index i = state.size() - 1; i >= 0; --i) {
      state.put_output(i, results.back());
      results.pop_back();
    }
    deliver(std::move(results), outputs);
    state.advance();
    stream.caches.advance(appended);
  }

  [[gnu::noinline]] static void run_afresh(RunSlot& slot, Span<Array> inputs, Vec<Array>& outputs,
                                           const RunContext& context) {
    const PreparedGraph& prepared = *slot.prepared;
    if (prepared.program == nullptr)
      return deliver(evaluate(prepared.graph, inputs, context.limits), outputs);
    check_inputs(prepared.interface, inputs);
    Program& program = prepared.program->for_shapes_of(inputs);
    if (program.is_one_plan()) {
      slot.fast_path = program.fast_path_for(inputs, context);
      return slot.fast_path.run(inputs, outputs, context);
    }
    Vec<Array> results = program.run(inputs, context);
    for (Array& result : results)
      if (!result.is_sole_owner()) result = result.clone();
    deliver(std::move(results), outputs);
  }

  SessionOptions options_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<const PreparedGraph> prepared_;
  Graph graph_;
  /// Copies share it, so that they do not draw the same random numbers.
  std::shared_ptr<std::atomic<Index>> run_count_ = std::make_shared<std::atomic<Index>>(0);
  /// `prepared_`, for a run to compare with its slot's without a lock.
  std::atomic<const PreparedGraph*> newest_ = nullptr;
  std::atomic<bool> is_first_taken_ = false;
  RunSlot first_;
  std::forward_list<RunSlot> spares_;
  mutable std::mutex mutex_; ///< guards `prepared_` and `spares_`
  std::mutex changing_;
  mutable std::timed_mutex holding_; ///< guards `held_`
  mutable HeldStream held_;
};

} // namespace detail

TENON_DECL Session::Session(Graph graph, const SessionOptions& options)
    : state_(std::make_unique<detail::SessionState>(std::move(graph), options)) {}

TENON_DECL Session::Session(const Session& other)
    : state_(std::make_unique<detail::SessionState>(*other.state_)) {}

TENON_DECL Session::Session(Session&& other) noexcept = default;

TENON_DECL Session& Session::operator=(Session other) noexcept {
  state_.swap(other.state_);
  return *this;
}

TENON_DECL Session::~Session() = default;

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
      detail::fail(ErrorKind::bad_input, "the model has no input '", name, "'");
    ordered[graph()[id].payload] = value;
  }
  const Index ordinary = ordered.size() - detail::state_count(graph());
  while (ordered.size() > ordinary && !ordered.back().has_value()) ordered.pop_back();
  const Vec<Array> results = run(ordered, limits);
  Weights outputs;
  for (Index i = 0; i < results.size(); ++i)
    outputs.emplace(graph().outputs()[i].name.view(), results[i]);
  return outputs;
}

TENON_DECL void Session::set_weights(const Weights& weights) { state_->set_weights(weights); }

TENON_DECL void Session::reset_state() {
  state_->with_state([](detail::HeldStream& held) {
    held.state.reset();
    held.caches = {};
  });
}

TENON_DECL Weights Session::state() const { return state_->state_values(); }

TENON_DECL void Session::set_state(const Weights& values) {
  state_->with_state([&](detail::HeldStream& held) {
    held.state.set_values(values);
    held.caches = {};
  });
}

TENON_DECL std::string Session::why_caches_are_copied() const {
  return state_->with_state([](const detail::HeldStream& held) { return held.caches.why_copied; });
}

TENON_DECL const Graph& Session::graph() const { return state_->graph(); }

} // namespace tenon::inline TENON_ABI
