#pragma once

#include <tenon/io/safetensors.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/rewrite/weights_as_inputs.hpp>
#include <tenon/train/step_runner.hpp>
#include <tenon/train/tied_weights.hpp>
#include <tenon/train/trainer.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

inline constexpr std::string_view checkpoint_key = "tenon.checkpoint";
inline constexpr std::string_view checkpoint_version = "1";

/// The weights that change are inputs of the plan, and their next values are its outputs. The two
/// sets of arrays change places after each step.
class TrainerState {
public:
  Index batch_inputs;
  Index model_outputs = 0;
  std::unique_ptr<StepRunner> runner;
  Vec<Array> inputs;  ///< the batch, then the weights that change
  Vec<Array> outputs; ///< the model's, then the same weights
  std::vector<std::string> trained;
  std::vector<TiedWeight> ties;
  /// What a checkpoint of this model may have or lack; see `require_checkpoint`.
  std::set<std::string> untrained;
  std::set<std::string> statistics;

  TrainerState(Graph step, const Weights& weights, int threads)
      : batch_inputs(step.inputs().size()), step_(std::move(step)),
        changing_(updated_weights(step_)), threads_(threads) {
    model_outputs = step_.outputs().size() - changing_.size();
    start_from(weights);
  }

  /// Copies the weights, so that nothing but a step changes them.
  void start_from(const Weights& weights) {
    Graph bound = step_;
    bound.set_weights(weights);
    for (const NodeId id : bound.params())
      own_value(bound, bound[id], weights.contains(bound[id].name));
    Vec<Array> fresh = Vec<Array>::filled(batch_inputs, {});
    for (const NodeId id : changing_) {
      fresh.push_back(bound.value_of(bound[id]).clone());
      bound.param(bound[id].name, fresh.back()); // so that no third copy is kept
    }
    runner = std::make_unique<StepRunner>(with_changing_as_inputs(bound), threads_);
    step_ = std::move(bound);
    inputs = std::move(fresh);
    outputs.clear();
  }

  /// An output that comes back as an input, as recurrent state does, is about to be overwritten.
  void take(Index position, const Array& input) {
    inputs[position].share(input);
    for (Index i = 0; i < model_outputs && !outputs.empty(); ++i)
      if (input.has_value() && overlap(input, outputs[i])) inputs[position] = input.clone();
  }

  void advance() {
    for (Index i = 0; i < changing_.size(); ++i)
      std::swap(inputs[batch_inputs + i], outputs[model_outputs + i]);
  }

  const Array& changing(std::string_view name) const {
    Index i = 0;
    while (step_[changing_[i]].name != name) ++i;
    return inputs[batch_inputs + i];
  }

  std::string_view weight_notes() const { return step_.weight_notes(); }

  /// Shares the elements.
  Weights everything() const {
    Weights all;
    for (const NodeId id : step_.params()) all.emplace(step_[id].name, step_.value_of(step_[id]));
    for (Index i = 0; i < changing_.size(); ++i)
      all[join(step_[changing_[i]].name)] = inputs[batch_inputs + i];
    for (const TiedWeight& tie : ties) all[tie.name] = tie.value_for(all.at(tie.original));
    return all;
  }

private:
  static void own_value(Graph& graph, const Node& weight, bool was_given) {
    const Array& value = graph.value_of(weight);
    if (value.has_value()) {
      if (was_given) graph.param(weight.name, value.clone());
    } else if (weight.name.starts_with(optimizer_prefix) || weight.name == random_state_name) {
      graph.param(weight.name, Array(weight.dtype, weight.shape));
    } else {
      fail(ErrorKind::bad_input, "weight '", weight.name, "' has no value to start from");
    }
  }

  /// Frozen weights stay weights, and so are packed only once.
  Graph with_changing_as_inputs(const Graph& step) const {
    Vec<std::string_view> names;
    for (const NodeId id : changing_) names.push_back(step[id].name);
    return weights_as_inputs(step, names);
  }

  Graph step_;
  Ints changing_;
  int threads_;
};

/// The weight that an entry such as `optimizer.mean.fc.bias` is the optimiser's state for.
inline std::string owner_of_state(const std::string& name) {
  const std::size_t dot = name.find('.', optimizer_prefix.size());
  return name.starts_with(optimizer_prefix) && dot != std::string::npos ? name.substr(dot + 1) : "";
}

/// A checkpoint may have the exporter's initializers alone. A weight that the import parted from
/// another then starts as that one, and one that it put back stays as it is.
inline Weights with_parted_weights(Weights saved, const TrainerState& state) {
  const WeightNotes notes(state.weight_notes());
  for (const auto& [name, value] : state.everything()) {
    const std::string weight = name.starts_with(optimizer_prefix) ? owner_of_state(name) : name;
    if (notes.has(note::restored, weight)) saved.emplace(name, value);
    const std::string* const equal = notes.find(note::twin, weight);
    if (equal == nullptr) continue;
    const auto found = saved.find(name.substr(0, name.size() - weight.size()) + *equal);
    if (found != saved.end()) saved.emplace(name, found->second);
  }
  return saved;
}

/// The file must have what this training has, and no more. But it may come from a training that
/// also moved the model's buffers, or that left an imported batch norm's statistics alone.
inline void require_checkpoint(const WeightsMetadata& metadata, const Weights& saved,
                               const TrainerState& state) {
  const Weights needed = state.everything();
  const auto version = metadata.find(join(checkpoint_key));
  if (version == metadata.end())
    fail(ErrorKind::bad_input, "it holds weights but is not a checkpoint");
  if (version->second != checkpoint_version)
    fail(ErrorKind::unsupported, "it is a checkpoint of format version ", version->second,
         "; this Tenon reads version ", checkpoint_version);
  for (const auto& entry : needed)
    if (!saved.contains(entry.first) && !state.statistics.contains(entry.first))
      fail(ErrorKind::bad_input, "the checkpoint lacks '", entry.first, "'");
  for (const auto& entry : saved)
    if (!needed.contains(entry.first) && !state.untrained.contains(owner_of_state(entry.first)))
      fail(ErrorKind::bad_input, "the checkpoint has '", entry.first,
           "', which this training does not");
  for (const TiedWeight& tie : state.ties)
    if (!tie.holds(saved.at(tie.name), saved.at(tie.original)))
      fail(ErrorKind::bad_input, "the checkpoint has trained '", tie.name, "' apart from '",
           tie.original,
           "', to which this training ties it; to go on that way, give the checkpoint to the "
           "Trainer as its starting weights too");
}

/// A model's own state is carried as the optimiser's is: it starts as zeros, gradients stop at it,
/// and it is in checkpoints but not among the weights.
inline Graph with_state_as_weights(const Graph& model) {
  if (state_count(model) == 0) return model;
  const Ints next = next_outputs(model);
  Graph graph = model.empty_like();
  Copier copier(model, graph);
  for (const NodeId id : model.inputs())
    if (const Node& input = model[id]; next[input.payload] >= 0)
      copier.bind(
          id, graph.param(Text(optimizer_prefix, "state.", input.name), input.dtype, input.shape));
  copier.copy_inputs();
  for (const NodeId id : model.params()) copier.copy(id);
  copier.copy_needed();
  for (const Graph::Output& output : model.outputs())
    if (is_next_state(model, output)) update(copier[updated_by(model, output)], copier[output.id]);
    else graph.output(output.name, copier[output.id], output.declared_shape);
  return graph;
}

} // namespace detail

TENON_DECL Trainer::Trainer(const Graph& model, const Weights& weights, const Optimizer& optimizer,
                            const TrainOptions& options) {
  const Graph carrying = detail::with_state_as_weights(model);
  const detail::TiedModel tied(carrying, weights, options);
  const Graph graph = tied.graph();
  state_ = std::make_unique<detail::TrainerState>(
      detail::training_step(graph, optimizer, tied.options), weights, options.threads);
  state_->trained = detail::trained_names(graph, tied.options);
  state_->ties = tied.ties;
  for (const detail::TiedWeight& tie : tied.ties) state_->untrained.insert(tie.name);
  const Vec<bool> is_learned = detail::find_learned(carrying);
  for (const NodeId id : carrying.params())
    if (!is_learned[id]) state_->untrained.emplace(carrying[id].name);
  for (NodeId id = 0; id < carrying.size(); ++id)
    if (carrying[id].is(ops::batch_norm_training))
      for (const NodeId operand : carrying[id].operands.from(3))
        if (const NodeId weight = detail::running_statistic(carrying, operand);
            weight != detail::no_node)
          state_->statistics.emplace(carrying[weight].name);
  set_learning_rate(std::visit([](const auto& chosen) { return chosen.learning_rate; }, optimizer));
}

TENON_DECL Trainer::Trainer(Trainer&&) noexcept = default;
TENON_DECL Trainer& Trainer::operator=(Trainer&&) noexcept = default;
TENON_DECL Trainer::~Trainer() = default;

TENON_DECL double Trainer::step(Span<Array> batch, Profile* profile) {
  detail::TrainerState& state = *state_;
  if (batch.size() != state.batch_inputs)
    detail::fail(ErrorKind::bad_input, "the model takes ", state.batch_inputs,
                 " inputs, but was given ", batch.size());
  for (Index i = 0; i < batch.size(); ++i) state.take(i, batch[i]);
  state.runner->run(state.inputs, state.outputs, profile);
  state.advance();
  double loss = 0;
  for (Index i = 0; i < state.outputs[0].size(); ++i) loss += state.outputs[0].get<double>(i);
  return loss;
}

TENON_DECL Span<Array> Trainer::outputs() const {
  if (state_->outputs.empty()) return {};
  return state_->outputs.span().first(state_->model_outputs);
}

TENON_DECL Index Trainer::steps() const {
  return state_->changing(detail::step_count_name).get<Index>(0);
}

TENON_DECL void Trainer::set_learning_rate(double rate) {
  detail::require_within("the learning rate", rate);
  state_->changing(detail::learning_rate_name).set(0, rate);
}

TENON_DECL const std::vector<std::string>& Trainer::trained() const { return state_->trained; }

TENON_DECL Weights Trainer::weights() const {
  Weights weights;
  for (const auto& [name, value] : state_->everything())
    if (!name.starts_with(detail::optimizer_prefix)) weights.emplace(name, value.clone());
  return weights;
}

TENON_DECL void Trainer::save(const std::string& path) const {
  save_weights(path, state_->everything(),
               {{detail::join(detail::checkpoint_key), detail::join(detail::checkpoint_version)}});
}

TENON_DECL void Trainer::load(const std::string& path) {
  WeightsMetadata metadata;
  const Weights saved = detail::with_parted_weights(load_weights(path, &metadata), *state_);
  detail::with_context([&] { return path; },
                       [&] {
                         detail::require_checkpoint(metadata, saved, *state_);
                         state_->start_from(saved);
                       });
}

} // namespace tenon::inline TENON_ABI
