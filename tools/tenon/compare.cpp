// `tenon compare`: runs two models on the same inputs, and prints how far apart they are.
#include "compare.hpp"

#include <algorithm>
#include <iostream>

#include <tenon/io/onnx/proto/parse.hpp>

#include "format.hpp"
#include "subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct CompareOptions {
  ModelOptions first;
  std::string second;
  std::vector<std::string> inputs;
  EngineOptions engine;
};

void print_differences(const std::string& kind,
                       const std::vector<Comparison::Difference>& differences) {
  std::vector<Row> rows = {{kind, "relative error", "largest error"}};
  for (const Comparison::Difference& difference : differences)
    rows.push_back({difference.name, percentage(difference.relative_error),
                    significant(difference.largest_error, 3)});
  if (!differences.empty()) print_table(rows, "lrr");
}

/// Only the first model takes --dim and --shape, as the second may name its sizes otherwise.
Graph second_graph(const std::string& path, const GivenInputs& given, const Sample& sample) {
  return ModelFile({path, {}}, proto::read_model(path), names_of(given)).graph_for(sample.inputs);
}

ExitStatus compare_models(const CompareOptions& options) {
  proto::Model file = proto::read_model(options.first.path);
  const GivenInputs given = read_inputs(file, options.inputs);
  const ModelFile model(options.first, std::move(file), names_of(given));
  const Sample sample = completed_sample(model, given);
  const Graph first = model.graph_for(sample.inputs);
  const Graph second = second_graph(options.second, given, sample);
  const Comparison comparison = about(join(options.first.path, " and ", options.second), [&] {
    return compare(first, second, {sample}, session_options(options.engine));
  });
  if (comparison.layers.empty()) std::cout << "no layers have the same name and shape in both\n";
  print_comparison(comparison);
  return done;
}

} // namespace

Sample completed_sample(const ModelFile& model, const GivenInputs& given) {
  Sample sample{fit_inputs(model, given), "the given inputs"};
  if (!model.knows_input_shapes()) require_all_inputs(model, sample.inputs);
  if (std::ranges::all_of(sample.inputs, &Array::has_value)) return sample;
  sample.name = "random inputs";
  std::cerr << "tenon: note: errors are measured on random inputs; -i gives real ones\n";
  add_random_inputs(model.interface(), sample.inputs);
  return sample;
}

std::string percentage(double fraction) { return significant(100 * fraction, 3) + '%'; }

void print_comparison(const Comparison& comparison) {
  print_differences("layer", comparison.layers);
  if (!comparison.layers.empty()) std::cout << '\n';
  print_differences("output", comparison.outputs);
}

void define_compare(const Command& tenon) {
  const Command command = tenon.subcommand(
      "compare", "Runs two models on the same inputs, and prints how far apart they are");
  CompareOptions& options = command.runs(compare_models);
  add_options(command, options.first);
  command.add("OTHER", "FILE", options.second, "The model to hold against it").required();
  add_input_option(command, options.inputs);
  add_options(command, options.engine);
}

} // namespace tool
