// `tenon quantize`: stores weights, and with calibration data activations too, in fewer bits.
#include <filesystem>
#include <iostream>
#include <map>

#include <unistd.h>

#include <tenon/io/onnx/save.hpp>
#include <tenon/quantize/quantize.hpp>

#include "../cases.hpp"
#include "../compare.hpp"
#include "../format.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct QuantizeArguments {
  ModelOptions model;
  std::string format;
  std::vector<std::string> calibration;
  std::vector<std::string> inputs;
  EngineOptions engine;
  QuantizeOptions choices;
};

/// How many runs' worth of input the arrays hold along their first axes, where the model fixes the
/// size of a batch. It is 1 unless all the inputs agree.
Index count_batches(const Graph& graph, const GivenInputs& given) {
  Index count = 0;
  for (const NodeId id : graph.inputs()) {
    const auto found = given.find(graph[id].name);
    if (found == given.end()) return 1;
    const IntSpan wanted = graph[id].shape;
    const IntSpan shape = found->second.array.shape();
    if (wanted.empty() || shape.empty() || wanted[0] <= 0 || shape[0] % wanted[0] != 0 ||
        !may_equal(wanted.from(1), shape.from(1)) || (count != 0 && count != shape[0] / wanted[0]))
      return 1;
    count = shape[0] / wanted[0];
  }
  return greater_of<Index>(count, 1);
}

Array batch_of(const Array& all, Index batch, Index batches) {
  Ints shape = all.shape();
  shape[0] /= batches;
  const char* const start = static_cast<const char*>(all.data()) + all.bytes() / batches * batch;
  return Array::borrow(all.dtype(), shape, start).clone();
}

void add_samples(std::vector<Sample>& samples, const ModelFile& model, const std::string& path,
                 const GivenInputs& given) {
  const Graph& graph = model.interface();
  for (const NodeId id : graph.inputs())
    if (!given.contains(graph[id].name))
      fail(ErrorKind::bad_input, path, ": there is no data for input '", graph[id].name, "'");
  const Index batches = count_batches(graph, given);
  for (Index batch = 0; batch < batches; ++batch) {
    GivenInputs part = given;
    for (auto& [name, item] : part)
      if (batches > 1 && graph.find(name) != no_node && graph[graph.find(name)].is(ops::input))
        item.array = batch_of(item.array, batch, batches);
    samples.push_back(
        {fit_inputs(model, part), batches == 1 ? path : join(path, ", batch ", batch)});
  }
}

std::vector<Sample> read_calibration(const ModelFile& model,
                                     const std::vector<std::string>& paths) {
  std::vector<Sample> samples;
  for (const std::string& path : paths) {
    if (!std::filesystem::is_directory(path)) {
      add_samples(samples, model, path, read_inputs(model.file(), {path}));
      continue;
    }
    const bool is_data_set = !numbered_files(path, "input").empty();
    for (const std::string& folder : is_data_set ? std::vector{path} : data_sets(path))
      add_samples(samples, model, folder,
                  read_test_inputs(model.file(), numbered_files(folder, "input")));
  }
  return samples;
}

/// A terminal gets a line that counts, and anything else a line for each stage.
void show_progress(std::string_view stage, Index steps, Index total) {
  if (isatty(STDERR_FILENO) != 0)
    std::cerr << join('\r', stage, ": ", steps, " of ", total, steps == total ? "\n" : "");
  else if (steps == 0) std::cerr << join(stage, " (", total, ")\n");
}

void print_weights(const QuantizeReport& report, const std::string& format) {
  std::vector<Row> rows = {{"weight", "shape", "stored as", "own error", ""}};
  for (const QuantizeReport::Weight& weight : report.weights)
    rows.push_back({weight.name, describe(weight.shape), weight.reason.empty() ? format : "it was",
                    weight.error ? percentage(*weight.error) : "", weight.reason});
  if (report.weights.empty()) return;
  print_table(rows, "lllrl");
  std::cout << '\n';
}

void print_summary(const QuantizeReport& report, const std::string& path) {
  Index changed = 0;
  double before = 0;
  double after = 0;
  for (const QuantizeReport::Weight& weight : report.weights) {
    changed += weight.reason.empty() ? 1 : 0;
    before += static_cast<double>(weight.bytes_before);
    after += static_cast<double>(weight.bytes_after);
  }
  std::cout << path << ": ";
  if (report.weights.empty()) std::cout << "no layer has floating-point weights to quantise\n";
  else
    std::cout << changed << " of " << report.weights.size() << " weights are quantised; all take "
              << scaled(after, "B") << ", from " << scaled(before, "B") << '\n';
}

/// Inputs that are made up may not suit the model, which is no reason to refuse it.
std::vector<Sample> samples_to_measure(const ModelFile& model, const QuantizeArguments& options) {
  if (options.inputs.empty() && !options.calibration.empty()) return {};
  const Sample sample = completed_sample(model, read_inputs(model.file(), options.inputs));
  try {
    if (options.inputs.empty()) make_session(model.graph(), options.engine).run(sample.inputs);
    return {sample};
  } catch (const Error& error) {
    if (is_interruption(error)) throw;
    std::cerr << "tenon: note: the model does not run on those, so only the weights' own errors "
                 "are shown: "
              << printable(error.what()) << '\n';
    return {};
  }
}

ExitStatus quantize_model(const QuantizeArguments& options) {
  if (options.format.empty() && options.calibration.empty())
    throw UsageError("quantize needs --weights TYPE or --calibrate PATH...");
  const std::string format = options.format.empty() ? "int8" : options.format;
  if (!options.calibration.empty() && format != "int8")
    throw UsageError(join("--calibrate makes int8 weights, not ", format));
  if (options.choices.block % 2 != 0) throw UsageError("--block needs an even number");

  const ModelFile model(options.model);
  const Graph graph = model.graph();
  QuantizeReport report;
  QuantizeOptions choices = options.choices;
  choices.weights = weight_format_named(format);
  choices.calibration = read_calibration(model, options.calibration);
  choices.samples = samples_to_measure(model, options);
  choices.session = session_options(options.engine);
  choices.progress = show_progress;
  choices.report = &report;
  onnx::save(options.model.output,
             about(options.model.path, [&] { return quantize(graph, choices); }));
  if (!graph.overridable.empty())
    std::cerr << "tenon: note: weights that the model lists as inputs stay as they are, so that "
                 "they can be overridden; --freeze-defaults makes them ordinary weights\n";
  print_weights(report, format);
  print_comparison(report.comparison);
  print_summary(report, options.model.output);
  return done;
}

} // namespace

void define_quantize(const Command& tenon) {
  const Command command =
      tenon.subcommand("quantize", "Stores weights and activations in fewer bits, as ONNX");
  QuantizeArguments& options = command.runs(quantize_model);
  add_options(command, options.model);
  command.add("-o,--output", "OUT.onnx", options.model.output, "Where to save; it may be MODEL")
      .required();
  command.add("--weights", "TYPE", options.format, "int8, int4, float16 or bfloat16")
      .one_of({std::begin(weight_format_names), std::end(weight_format_names)});
  command
      .add("--calibrate", "PATH", options.calibration,
           "Typical inputs, as .npz files or case folders, for int8 weights and activations")
      .several();
  constexpr int most = 1 << 30;
  command.add("--block", "N", options.choices.block, "How many int4 weights share a scale")
      .between(2, most);
  command.flag("--full-range", options.choices.uses_full_range,
               "Gives calibrated weights all 8 bits, on which other runtimes may saturate");
  command.add("--keep", "WEIGHT", options.choices.keep, "Leaves that weight's layer as it is");
  command
      .add("--keep-worst", "N", options.choices.keep_worst,
           "Leaves the N layers with the largest errors as they are")
      .between(0, most);
  add_input_option(command, options.inputs);
  add_defaults_option(command, options.model);
  add_options(command, options.engine);
}

} // namespace tool
