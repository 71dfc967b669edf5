// `tenon run`: runs a model, and writes and summarises its outputs.
#include <algorithm>
#include <cmath>
#include <iostream>

#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/stream_layout.hpp>

#include "../format.hpp"
#include "../inputs.hpp"
#include "../model.hpp"
#include "../signals.hpp"
#include "../steps.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct RunOptions {
  ModelOptions model;
  EngineOptions engine;
  StepOptions stepping;
  std::vector<std::string> inputs;
  std::string folder;
  std::string format = "npy";
  double max_iterations = 0;
};

std::string statistics(const Array& array) {
  Index lowest = -1;
  Index highest = -1;
  Index nans = 0;
  double total = 0;
  const Index count = array.size();
  for (Index i = 0; i < count; ++i) {
    const auto value = array.get<double>(i);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    if (lowest < 0 || value < array.get<double>(lowest)) lowest = i;
    if (highest < 0 || value > array.get<double>(highest)) highest = i;
    total += value;
  }
  if (nans == count) return "all NaN";
  return join("min ", element_text(array, lowest), ", max ", element_text(array, highest), " at ",
              highest, ", mean ", significant(total / static_cast<double>(count - nans)),
              nans == 0 ? "" : join(", ", nans, " NaN"));
}

/// A short array in full, and a long one by its first elements and its statistics.
std::string summary(const Array& array) {
  constexpr Index longest_in_full = 10;
  const bool is_short = array.size() <= longest_in_full;
  std::string text = describe(array.dtype(), array.shape()) + " = [";
  for (Index i = 0; i < (is_short ? array.size() : 3); ++i)
    text += join(i == 0 ? "" : ", ", element_text(array, i));
  return text + (is_short ? "]" : ", ...]; " + statistics(array));
}

void save_outputs(const RunOptions& options, const Graph& graph, Span<Array> outputs) {
  write_outputs(options.folder, options.format, outputs.size(), [&](OutputFile& file, Index i) {
    if (options.format == "npy") write_npy(file, outputs[i].view());
    else file.write(serialize(proto::to_tensor(join(graph.outputs()[i].name), outputs[i])));
  });
}

void report(const RunOptions& options, const Graph& graph, Span<Array> outputs) {
  if (!options.folder.empty()) save_outputs(options, graph, outputs);
  for (Index i = 0; i < outputs.size(); ++i) {
    const std::string_view name = graph.outputs()[i].name;
    std::cout << "output_" << i << " '" << printable(name) << "': " << summary(outputs[i]) << '\n';
  }
}

void run_steps(const RunOptions& options, const ModelFile& model, Vec<Array> inputs,
               const RunLimits& limits) {
  StepOptions stepping = options.stepping;
  stepping.steps = std::max(stepping.steps, 1);
  const Stepper stepper = about(options.model.path, [&] {
    const Vec<bool> is_state = add_first_state(model, stepping, inputs);
    require_all_inputs(model, inputs);
    Stepper running(model, stepping, options.engine, inputs, is_state);
    for (int step = 0; step < stepping.steps; ++step) running.step(limits);
    return running;
  });
  stepper.note_copies();
  report(options, stepper.graph(), stepper.outputs());
}

ExitStatus run_model(const RunOptions& options) {
  proto::Model file = proto::read_model(options.model.path);
  const GivenInputs given = read_inputs(file, options.inputs);
  if (!options.stepping.are_given() &&
      std::ranges::count(file.metadata, stream_key, &proto::KeyValue::key) != 0) {
    // The stream's layout lists only the inputs that have no default.
    const ModelFile streamed(options.model, file, {});
    if (has_whole_signals(streamed, given)) {
      const auto run = [&] { return run_whole_signals(streamed, given, options.engine); };
      report(options, streamed.interface(), about(options.model.path, run));
      return done;
    }
  }
  const ModelFile model(options.model, std::move(file), names_of(given));
  Vec<Array> inputs = fit_inputs(model, given);
  RunLimits limits;
  if (options.max_iterations > 0)
    limits.max_loop_iterations = static_cast<Index>(options.max_iterations);
  if (options.stepping.are_given()) {
    run_steps(options, model, std::move(inputs), limits);
    return done;
  }
  settle_state(model.interface(), inputs);
  about(options.model.path, [&] { require_all_inputs(model, inputs); });
  const Graph graph = model.graph_for(inputs);
  const Vec<Array> outputs = about(
      options.model.path, [&] { return make_session(graph, options.engine).run(inputs, limits); });
  report(options, graph, outputs);
  return done;
}

} // namespace

void define_run(const Command& tenon) {
  const Command command =
      tenon.subcommand("run", "Runs a model and prints a summary of each output");
  RunOptions& options = command.runs(run_model);
  add_options(command, options.model);
  add_input_option(command, options.inputs);
  command.add("-o,--output", "DIR", options.folder, "Writes output_0.npy, output_1.npy, ... there");
  command.add("--format", "npy|pb", options.format, "The outputs' file format (default npy)")
      .one_of({"npy", "pb"});
  command
      .add("--max-iterations", "N", options.max_iterations,
           "Stops with an error if a loop runs longer")
      .between(1, 1e18);
  add_options(command, options.stepping);
  add_options(command, options.engine);
}

} // namespace tool
