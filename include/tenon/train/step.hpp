// A whole step of training as one graph: the loss, its gradients, and every weight's next value.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <tenon/grad.hpp>
#include <tenon/train/optimizers.hpp>
#include <tenon/train/options.hpp>
#include <tenon/train/statistics.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// The outputs keep their order, except that updates go last, so that the loss is first.
inline Graph with_updates_last(const Graph& model) {
  Graph graph = model.empty_like();
  Copier copier(model, graph);
  copier.copy_inputs();
  for (const NodeId id : model.params()) copier.copy(id);
  copier.copy_needed();
  for (const bool updates : {false, true})
    for (const Graph::Output& output : model.outputs())
      if (is_update(output) == updates) graph.output(output.name, copier[output.id]);
  if (graph.outputs().empty() || is_update(graph.outputs()[0])) fail("the graph has no loss");
  if (const Node& loss = graph[graph.outputs()[0].id]; !loss.is_static() || loss.size() != 1)
    fail("the loss must be one number, but the first output, '", graph.outputs()[0].name, "', is ",
         type_text(graph, loss), "; add one with with_loss");
  return graph;
}

inline std::vector<std::string> trained_names(const Graph& graph, const TrainOptions& options) {
  for (const std::string& name : options.trained) {
    const NodeId id = graph.find(name);
    if (id == no_node || !graph[id].is(ops::param))
      fail(ErrorKind::bad_input, "the model has no weight '", name, "'");
  }
  if (!options.trained.empty()) return options.trained;
  std::vector<std::string> names = trainable_weights(graph);
  if (names.empty())
    fail("the model has no weight to train; to train a buffer or a constant, name it in 'trained'");
  return names;
}

/// Advances a counter, and returns its new value.
inline Var counted_up(Var counter) {
  const Var next = counter + 1;
  update(counter, next);
  return next;
}

/// Moves each node from `first` on to just after the last of its operands. A gradient is then used
/// while it is in the cache, and its memory serves the next.
inline Graph with_early_updates(const Graph& step, NodeId first) {
  Ints turns = iota(0, step.size());
  for (NodeId id = first; id < step.size(); ++id) {
    turns[id] = 0;
    for (const NodeId operand : step[id].operands) turns[id] = std::max(turns[id], turns[operand]);
  }
  Ints order = iota(0, step.size());
  std::sort(order.begin(), order.end(),
            [&](NodeId a, NodeId b) { return std::pair(turns[a], a) < std::pair(turns[b], b); });
  Graph graph = step.empty_like();
  Copier copier(step, graph);
  copier.copy_inputs();
  for (const NodeId id : order) {
    graph.set_origin(step[id].name);
    if (!copier.has(id)) copier.copy(id);
  }
  graph.set_origin({});
  copier.copy_outputs();
  return graph;
}

/// The graph has the model's inputs, and its outputs with the loss first. Those are followed by
/// the next value of each weight that changes, the optimiser's state among them.
inline Graph training_step(const Graph& given, const Optimizer& optimizer,
                           const TrainOptions& options) {
  require_within("max_gradient_norm", options.max_gradient_norm);
  std::visit([](const auto& chosen) { check_settings(chosen); }, optimizer);
  const Graph model = with_statistics_updated(with_updates_last(given));
  const std::vector<std::string> trained = trained_names(given, options);
  Vec<std::string_view> names;
  for (const std::string& name : trained) names.push_back(name);
  const Graph backward = grad(model, names);

  Graph step = backward.empty_like();
  Copier copier(backward, step);
  copier.copy_inputs();
  for (const NodeId id : backward.params()) copier.copy(id);
  copier.copy_needed();
  const NodeId first_update = step.size();
  const Span<Graph::Output> outputs = backward.outputs();
  Vec<Var> gradients{copier[outputs[0].id]};
  for (const Graph::Output& output : outputs.from(model.outputs().size()))
    gradients.push_back(copier[output.id]);
  if (options.combine != nullptr) gradients = options.combine(gradients);
  if (gradients.size() != 1 + names.size())
    fail(ErrorKind::bad_input, "'combine' must return as many values as it takes");
  step.output(outputs[0].name, gradients[0]);
  gradients.erase(0);
  for (const Graph::Output& output : outputs.first(model.outputs().size()).from(1))
    step.output(output.name, copier[output.id]);

  step.set_origin("optimizer");
  if (options.max_gradient_norm != 0) clip_by_norm(gradients, options.max_gradient_norm);
  const Var rate = step.param(learning_rate_name, DType::f64, {});
  update(rate, rate);
  const Var number = cast(counted_up(step.param(step_count_name, DType::i64, {})), DType::f64);
  if (const NodeId id = step.find(random_state_name); id != no_node) counted_up({step, id});
  for (Index i = 0; i < names.size(); ++i) {
    const Descent descent{{step, step.find(names[i])}, gradients[i], rate, number};
    const Var next =
        std::visit([&](const auto& chosen) { return next_weight(chosen, descent); }, optimizer);
    update(descent.weight, cast(next, descent.weight.dtype()));
  }
  return with_early_updates(step, first_update);
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
