#include "steps.hpp"

#include <iostream>

#include <tenon/rewrite/carry.hpp>

#include "format.hpp"
#include "inputs.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

/// For each output, the input whose next value it is, by the options or by the model's own word.
Vec<Text> carried_by(const Graph& graph, const StepOptions& options) {
  Vec<Text> all;
  for (const Graph::Output& output : graph.outputs())
    all.push_back(is_next_state(graph, output) ? graph[updated_by(graph, output)].name : "");
  for (const std::string_view argument : options.carries) {
    const std::size_t equals = argument.find('=');
    if (equals == 0 || equals == std::string_view::npos || equals + 1 == argument.size())
      throw UsageError(join("--carry takes OUTPUT=INPUT, not '", argument, "'"));
    const Vec<Text> names =
        carried_inputs(graph, argument.substr(0, equals), argument.substr(equals + 1));
    for (Index i = 0; i < all.size(); ++i) {
      if (names[i].view().empty()) continue;
      if (!all[i].view().empty() && all[i].view() != names[i].view())
        fail(ErrorKind::bad_input, "output '", graph.outputs()[i].name, "' is carried to both '",
             all[i], "' and '", names[i], "'");
      all[i] = names[i];
    }
  }
  return all;
}

Array with_more_ones(const Array& mask, Index more) {
  const Index before = mask.shape()[1];
  Array longer = Array::uninitialized(mask.dtype(), {mask.shape()[0], before + more});
  for (Index row = 0; row < mask.shape()[0]; ++row)
    for (Index i = 0; i < before + more; ++i)
      longer.set(row * (before + more) + i, i < before ? mask.get<double>(row * before + i) : 1);
  return longer;
}

/// The number of the input that may be a language model's mask, or -1.
Index mask_number(const Graph& graph) {
  const NodeId id = graph.find("attention_mask");
  const bool is_mask = id != no_node && graph[id].is(ops::input) && graph[id].rank() == 2 &&
                       graph.inputs().size() > 1;
  return is_mask ? graph[id].payload : -1;
}

/// The first input but the mask has the tokens.
Index tokens_number(Index mask) { return mask == 0 ? 1 : 0; }

/// The longest open extent of any state, apart from its first, which is the batch.
Index cached_tokens(const Graph& graph, Span<Array> inputs, Span<bool> is_state) {
  Index longest = 0;
  for (Index i = 0; i < inputs.size(); ++i) {
    const IntSpan declared = graph[graph.inputs()[i]].shape;
    for (Index axis = 1; is_state[i] && axis < lesser(declared.size(), inputs[i].rank()); ++axis)
      if (is_symbolic(declared[axis])) longest = greater_of(longest, inputs[i].shape()[axis]);
  }
  return longest;
}

} // namespace

void add_options(const Command& command, StepOptions& options) {
  command.add("--carry", "OUTPUT=INPUT", options.carries,
              "Makes that output the next step's input; one * may stand in both names");
  command.add("--steps", "N", options.steps, "How many steps to take").between(1, 1e9);
}

Vec<bool> add_first_state(const ModelFile& model, const StepOptions& options, Vec<Array>& inputs) {
  const Graph graph = model.knows_input_shapes() ? model.interface() : model.graph_for(inputs);
  Vec<bool> is_state = Vec<bool>::filled(inputs.size(), false);
  for (const Text& name : carried_by(graph, options)) {
    if (name.view().empty()) continue;
    const Node& input = graph[graph.find(name)];
    is_state[input.payload] = true;
    if (inputs[input.payload].has_value()) continue;
    Ints shape = input.shape;
    for (Index& extent : shape) extent = is_symbolic(extent) ? 0 : extent;
    inputs[input.payload] = Array(input.dtype, shape);
  }
  return is_state;
}

void add_made_up_inputs(const ModelFile& model, Span<bool> is_state, Vec<Array>& inputs) {
  const Graph& graph = model.interface();
  const Index mask = mask_number(graph);
  if (mask < 0 || inputs[mask].has_value() || graph[graph.inputs()[tokens_number(mask)]].rank() < 2)
    return add_random_inputs(graph, inputs);
  const Node& declared = graph[graph.inputs()[mask]];
  inputs[mask] = Array(declared.dtype, {0, 0}); // so that no size is guessed for it
  add_random_inputs(graph, inputs);
  const IntSpan tokens = inputs[tokens_number(mask)].shape();
  const Index length = is_symbolic(declared.shape[1]) ? tokens[1] : declared.shape[1];
  inputs[mask] = with_more_ones(Array(declared.dtype, {tokens[0], 0}), length);
  if (is_symbolic(declared.shape[1]))
    inputs[mask] =
        with_more_ones(inputs[mask], cached_tokens(model.graph_with_open_sizes(inputs, is_state),
                                                   inputs, is_state));
}

Stepper::Stepper(const ModelFile& model, const StepOptions& options, const EngineOptions& engine,
                 Span<Array> inputs, Span<bool> is_state)
    : graph_(model.graph_with_open_sizes(inputs, is_state)), carried_(carried_by(graph_, options)),
      session_(make_session(with_carried_outputs(graph_, carried_), engine)),
      steps_(options.steps) {
  for (Index i = 0; i < inputs.size(); ++i) {
    if (is_state[i]) first_state_.emplace(graph_[graph_.inputs()[i]].name, inputs[i]);
    else first_inputs_.push_back(inputs[i]);
  }
  find_mask(inputs, is_state);
  restart();
}

/// A language model's `attention_mask` covers the cached tokens and the new ones, so the second
/// step could not take it as it is.
void Stepper::find_mask(Span<Array> inputs, Span<bool> is_state) {
  const Graph& graph = session_.graph();
  const Index number = mask_number(graph);
  if (number < 0 || number >= first_inputs_.size() || first_inputs_.size() < 2 ||
      !is_symbolic(graph[graph.inputs()[number]].shape[1]))
    return;
  const Array& tokens = first_inputs_[tokens_number(number)];
  if (tokens.rank() < 2) return;
  tokens_ = tokens.shape()[1];
  for (Index i = 0; i < inputs.size(); ++i)
    for (Index axis = 0; is_state[i] && axis < inputs[i].rank(); ++axis)
      if (is_symbolic(graph_[graph_.inputs()[i]].shape[axis]) &&
          inputs[i].shape()[axis] + tokens_ == first_inputs_[number].shape()[1])
        mask_ = number;
}

void Stepper::restart() {
  session_.set_state(first_state_);
  inputs_ = first_inputs_;
  done_ = 0;
}

void Stepper::prepare_step() {
  if (std::exchange(is_prepared_, true)) return;
  if (done_ == steps_) restart();
  else if (mask_) inputs_[*mask_] = with_more_ones(inputs_[*mask_], tokens_);
}

void Stepper::step(const RunLimits& limits, Profile* profile) {
  prepare_step();
  with_context([&] { return join("step ", done_ + 1); },
               [&] {
                 if (profile == nullptr) session_.run_into(inputs_, outputs_, limits);
                 else outputs_ = session_.run(inputs_, limits, profile);
               });
  ++done_;
  is_prepared_ = false;
}

Vec<Array> Stepper::outputs() const {
  const Weights state = session_.state();
  Vec<Array> all;
  const Array* next = outputs_.data();
  for (const Text& name : carried_)
    all.push_back(name.view().empty() ? *next++ : state.find(name.view())->second);
  return all;
}

Latency Stepper::measure(double seconds) {
  constexpr std::size_t fewest_samples = 3;
  restart();
  is_prepared_ = true;
  std::vector<double> samples;
  for (const Stopwatch total;
       samples.size() < fewest_samples || done_ < steps_ || total.seconds() < seconds;) {
    prepare_step();
    const Stopwatch watch;
    step();
    samples.push_back(watch.seconds() * 1e6);
  }
  return latency_of(samples);
}

void Stepper::note_copies() const {
  if (const std::string reason = session_.why_caches_are_copied(); !reason.empty())
    std::cerr << "tenon: note: each step copies the caches, as " << printable(reason) << '\n';
}

} // namespace tool
