// Runs any graph: symbolic and data-dependent sizes, control flow and all.
#pragma once

#include <limits>
#include <memory>
#include <string>

#include <tenon/core/weights.hpp>
#include <tenon/exec/session/profile.hpp>
#include <tenon/ir/graph.hpp>
#include <tenon/plan/options.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI {

/// What computes a session's steps: `Session(graph, {.backend = Backend::reference})`.
enum class Backend : std::uint8_t {
  automatic, ///< the kernels; and with a `Jit`, generated code where that is faster
  kernels,   ///< rewritten, planned, and run on the SIMD kernels
  reference, ///< the graph as it is, on the reference loops
  jit,       ///< generated code wherever there is any, and the kernels for the rest
};

class ThreadPool;

namespace detail {
class PlanCompiler;
class SessionState;
} // namespace detail

/// How a `Session` plans and runs: `Session(graph, {.threads = 4})`.
struct SessionOptions {
  int threads = 1;
  Backend backend = Backend::automatic;
  /// How many input signatures keep their plan; the least recently used goes first.
  int max_cached_plans = 32;

  KernelOptions kernels = {};
  /// A report covers what is rewritten at load, before sizes are known.
  RewriteOptions rewrites = {};
  /// Takes a `Jit`, from <tenon/jit.hpp>.
  std::shared_ptr<detail::PlanCompiler> jit = {};
  /// Threads to share with other sessions, in place of `threads` of its own.
  std::shared_ptr<ThreadPool> pool = {};
  /// A run that would make a cache of keys or values longer than this is refused.
  Index max_cache_length = std::numeric_limits<Index>::max();
  /// Random operators draw other numbers in each run, and the same series for the same seed.
  std::uint64_t seed = 0;
};

/// Plans are made on first use for each signature of input sizes, and share their packed weights,
/// as do all the sessions of one graph.
/// Several threads may run one session at once. After an `Error` it is as usable as before.
///
/// A session holds the graph's state. A run that is given only the other inputs advances it, one
/// run at a time, and gives only the other outputs. A run that is given the state too, after those,
/// also gives the next state, and leaves the session's own alone.
///
///     const Session session(onnx::load("model.onnx"), {.threads = 4});
///     const Array scores = session.run({image})[0];
class Session {
public:
  /// Shares the graph's weights, whose elements must not be changed while the session lives. Every
  /// weight that is read needs a value.
  TENON_DECL explicit Session(Graph graph, const SessionOptions& options = {});

  /// A copy shares the plans and the threads, until either is given other weights. It is another
  /// stream, which starts with a copy of the state.
  TENON_DECL Session(const Session& other);
  TENON_DECL Session(Session&& other) noexcept;
  TENON_DECL Session& operator=(Session other) noexcept;
  TENON_DECL ~Session();

  /// Inputs and outputs are in the graph's order, and the outputs are the caller's alone. Each step
  /// is appended to `profile`, if given. The `Error` is of kind `bad_input` if the inputs do not
  /// fit, and `cancelled` if `limits` stop the run.
  ///
  ///     const Vec<Array> outputs = session.run({ids, mask}, {.max_loop_iterations = 1000});
  TENON_DECL Vec<Array> run(Span<Array> inputs, const RunLimits& limits = {},
                            Profile* profile = nullptr) const;

  /// The same into `outputs`, whose arrays are written over if they fit and share their elements
  /// with nothing. A model without data-dependent sizes or control flow then allocates nothing.
  /// An array from `Array::borrow` is always filled, or refused if it does not fit.
  ///
  ///     Vec<Array> outputs;
  ///     for (const Array& frame : frames) session.run_into({frame}, outputs);
  TENON_DECL void run_into(Span<Array> inputs, Vec<Array>& outputs,
                           const RunLimits& limits = {}) const;

  /// `run` with inputs and outputs by name. A name that is no input is an error.
  ///
  ///     const Array logits = session.run_named({{"ids", ids}}).at("logits");
  TENON_DECL Weights run_named(const Weights& inputs, const RunLimits& limits = {}) const;

  /// As `Graph::set_weights`, but it copies them. Runs on other threads end with the old weights.
  ///
  ///     session.set_weights(load_weights("retrained.safetensors"));
  TENON_DECL void set_weights(const Weights& weights);

  /// Makes the state what it was before the first run.
  TENON_DECL void reset_state();
  /// A copy of the state, by name, as `set_state` and `save_weights` take it.
  TENON_DECL Weights state() const;
  /// Replaces all of the state, or raises an `Error` and changes nothing.
  TENON_DECL void set_state(const Weights& values);
  /// Empty unless the last run could not append to its caches of keys and values in place.
  TENON_DECL std::string why_caches_are_copied() const;

  /// The graph as it was given, with any state last, and with the weights last set.
  TENON_DECL const Graph& graph() const;

private:
  std::unique_ptr<detail::SessionState> state_;
};

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/session/session.ipp>
#endif
