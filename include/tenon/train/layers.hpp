// Layers that behave differently in training, and the state that they keep from step to step.
#pragma once

#include <tenon/ops/batch_norm_training.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/state.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {
/// In the order of the outputs that update them.
inline Ints updated_weights(const Graph& graph) {
  Ints weights;
  Vec<bool> is_updated = Vec<bool>::filled(graph.size(), false);
  for (const Graph::Output& output : graph.outputs()) {
    if (!is_update(output)) continue;
    const std::string_view name = output.name.view().substr(next_prefix.size());
    const NodeId id = graph.find(name);
    if (id == no_node || !graph[id].is(ops::param))
      fail("there is no weight '", name, "' to update");
    if (is_updated[id]) fail("weight '", name, "' is updated twice in one step");
    is_updated[id] = true;
    weights.push_back(id);
  }
  return weights;
}

/// Tells the layer that takes x from the others, in the same way in every process. A hash that a
/// custom operator went into depends on that operator's address.
constexpr Hash layer_key(Var x) {
  const Graph& graph = x.graph();
  bool is_stable = true;
  for (NodeId id = 0; id < graph.size(); ++id) is_stable = is_stable && graph[id].op->is_built_in;
  return mix(is_stable ? x->hash : 0, static_cast<Hash>(graph.size()));
}

} // namespace detail

/// Zeroes each element with the probability `rate` and scales up the rest. The draw depends on the
/// weight "random_state", one int64, which a `Trainer` advances. Leave it out for inference.
///
///     x = dropout(relu(x), 0.1);
template <class Value> constexpr Value dropout(Value value, double rate) {
  if (!(rate >= 0 && rate < 1))
    detail::fail(ErrorKind::bad_input, "dropout: the rate must be at least 0 and below 1");
  const Var x = value;
  Graph& graph = x.graph();
  const Var state = graph.param(detail::random_state_name, DType::i64, {1});
  const detail::Hash layer = detail::layer_key(x);
  const Var kept = detail::random_mask(x, graph.scalar(DType::f32, rate), state, layer);
  return Value(where(kept, x * (1 / (1 - rate)), 0));
}

/// The options of `batch_norm_training`.
struct BatchNormTraining {
  double momentum = 0.1; ///< the batch's share in the running statistics, as in PyTorch
  float epsilon = 1e-5F;
};

/// Normalises by the batch's own statistics, and updates the running ones for `batch_norm`.
///
///     x = batch_norm_training(x, scale, bias, running_mean, running_variance, {.momentum = 0.01});
template <class Value>
constexpr Value batch_norm_training(Value value, Var scale, Var bias, Var running_mean,
                                    Var running_variance, BatchNormTraining options = {}) {
  const Var x = value;
  const detail::BatchMoments batch(x);
  const Var unbiased = batch.unbiased_variance();
  update(running_mean, detail::moving_average(running_mean, batch.centre, options.momentum));
  update(running_variance, detail::moving_average(running_variance, unbiased, options.momentum));
  const Var factor = detail::along_channels(scale / sqrt(batch.variance + options.epsilon), x);
  const Var scaled = batch.deviation * factor;
  return Value(scaled + detail::along_channels(bias, x));
}

} // namespace tenon::inline TENON_ABI
