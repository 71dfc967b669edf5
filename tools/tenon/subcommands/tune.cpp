// `tenon tune`: times each layer's choices of kernel, and stores the winners in the metadata.
#include <iostream>

#include <unistd.h>

#include <tenon/bench/tune.hpp>
#include <tenon/exec/session/tuning.hpp>
#include <tenon/io/companion.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/set_metadata.hpp>

#include "../format.hpp"
#include "../inputs.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct TuneArguments {
  ModelOptions model;
  EngineOptions engine;
  std::vector<std::string> inputs;
  double seconds = TuneOptions().seconds;
};

/// Draws over one line of a terminal, and clears it at the end.
void draw_progress(double fraction) {
  constexpr std::size_t width = 40;
  const auto filled = static_cast<std::size_t>(fraction * width);
  if (fraction >= 1) std::cerr << "\r\033[K";
  else
    std::cerr << "\rtuning [" << std::string(filled, '#') << std::string(width - filled, '.')
              << "] " << decimals(100 * fraction, 0) << '%';
}

std::string gain_text(double ratio) { return decimals(1 / ratio, 2) + 'x'; }

void print_report(const TuningReport& report) {
  std::vector<Row> rows = {{"us", "tuned", "gain", "node", "layer", "choice", "instead of"}};
  for (const TuningReport::Layer& layer : report.layers) {
    Row& row = rows.emplace_back(3);
    if (layer.untuned_seconds > 0)
      row = {decimals(layer.untuned_seconds * 1e6, 2), decimals(layer.tuned_seconds * 1e6, 2),
             gain_text(layer.tuned_seconds / layer.untuned_seconds)};
    row.insert(row.end(), {layer.node, layer.layer, join(choice_text(layer.choice)),
                           join(choice_text(layer.untuned))});
  }
  if (report.is_kept) print_table(rows, "rrrllll");
  std::cout << "timed " << report.trials << (report.trials == 1 ? " plan" : " plans")
            << (report.ran_out_of_time ? ", until the time ran out; " : "; ");
  if (report.is_kept)
    std::cout << "the model gains " << gain_text(report.ratio.median) << " ("
              << gain_text(report.ratio.high) << " to " << gain_text(report.ratio.low) << "), from "
              << decimals(report.untuned_seconds * 1e6, 2) << " us\n";
  else std::cout << "none was surely faster than the cost model's, so that still decides\n";
  if (report.ran_out_of_time && !report.is_kept)
    std::cout << "more --seconds would let it try more\n";
}

/// A file of external data is found beside the model, so elsewhere the weights are written anew.
void save(OutputFile& output, std::string_view original, const ModelOptions& paths,
          proto::Model file, const std::string& key, std::string_view value) {
  const std::string home = real_folder_of(paths.output);
  const bool finds_its_data =
      std::ranges::all_of(data_locations(file), [&](const std::string& location) {
        const std::string data = companion_path(paths.path, location, "its external data");
        return data.starts_with(home) && resolved_path(home + location) == data;
      });
  if (finds_its_data) {
    proto::write_with_metadata(output, original, key, value);
    return output.commit();
  }
  std::erase_if(file.metadata, [&](const proto::KeyValue& entry) { return entry.key == key; });
  file.metadata.push_back({key, std::string(value)});
  proto::write_model(paths.output, file);
}

ExitStatus tune_model(const TuneArguments& arguments) {
  if (arguments.engine.backend == "reference")
    throw UsageError("the reference back end has no choices of kernel");
  const InputFile original(arguments.model.path);
  const proto::Model file = proto::read_model(arguments.model.path);
  require_apart_from_weights(arguments.model, file);
  OutputFile output(arguments.model.output); // fails now if it must, not after the timing
  const ReadyModel model = ready_to_time(arguments.model, file, arguments.inputs);

  TuningReport report;
  TuneOptions options{arguments.seconds, session_options(arguments.engine), &report};
  if (isatty(STDERR_FILENO) != 0) options.progress = draw_progress;
  const Graph tuned =
      about(arguments.model.path, [&] { return tune(model.graph, model.inputs, options); });
  const std::string key = tuning_key(arguments.engine.threads);
  save(output, original.bytes(), arguments.model, file, key, metadata_value(tuned, key));
  print_report(report);
  std::cout << "wrote " << arguments.model.output << ", for "
            << printable(key.substr(tuning_key_start.size())) << '\n';
  return done;
}

} // namespace

void define_tune(const Command& tenon) {
  const Command command = tenon.subcommand(
      "tune", "Times each layer's choices of kernel, and saves the model with the winners");
  TuneArguments& arguments = command.runs(tune_model);
  add_options(command, arguments.model);
  command.add("-o,--output", "OUT.onnx", arguments.model.output, "Where to save; it may be MODEL")
      .required();
  add_input_option(command, arguments.inputs);
  command.add("--seconds", "S", arguments.seconds, "About how long to take (default 20)")
      .between(0, 86400);
  add_options(command, arguments.engine);
}

} // namespace tool
