// `tenon optimize`: applies passes, and saves the result.
#include <iostream>
#include <sstream>

#include <tenon/io/onnx/save.hpp>
#include <tenon/rewrite/passes.hpp>

#include "../format.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct OptimizeOptions {
  ModelOptions model;
  std::string passes = "default";
  std::vector<std::string> explained;
  bool lists_passes = false;
  bool keeps_rounding = false;
  bool keeps_special_values = false;
  bool changes_special_values = false;
  bool is_verbose = false;
};

void list_passes() {
  std::size_t width = 0;
  for (const Pass& pass : passes()) width = std::max(width, pass.name.size());
  for (const Pass& pass : passes())
    std::cout << pass.name << std::string(width + 2 - pass.name.size(), ' ') << pass.description
              << '\n';
}

std::vector<Pass> chosen_passes(const std::string& list) {
  std::vector<Pass> chosen;
  std::istringstream names(list);
  try {
    for (std::string name; std::getline(names, name, ',');) chosen.push_back(find_pass(name));
  } catch (const Error& unknown_pass) {
    if (unknown_pass.kind() != ErrorKind::bad_input) throw;
    throw UsageError(unknown_pass.what());
  }
  return chosen;
}

Index count_operations(const Graph& graph) {
  Index count = 0;
  for (NodeId id = 0; id < graph.size(); ++id)
    count += graph[id].op->kind == Op::Kind::leaf ? 0 : 1;
  return count;
}

void print_report(const RewriteReport& report, const OptimizeOptions& options) {
  std::vector<Row> fired;
  for (const RewriteReport::Entry& entry : report.entries())
    if (options.is_verbose && entry.fired != 0)
      fired.push_back({join(entry.fired), join(entry.rule)});
  print_table(fired, "rl");
  for (const std::string& rule : options.explained)
    std::cout << printable(report.explain(rule)) << '\n';
}

ExitStatus optimize_model(const OptimizeOptions& options) {
  if (options.lists_passes) {
    list_passes();
    return done;
  }
  const std::vector<Pass> chosen = chosen_passes(options.passes);
  if (options.model.path.empty() || options.model.output.empty())
    throw UsageError("optimize needs MODEL and -o OUT.onnx");
  if (options.keeps_special_values && options.changes_special_values)
    throw UsageError("--keep-special-values and --change-special-values contradict each other");

  RewriteReport report;
  RewriteOptions rewrites{.may_change_rounding = !options.keeps_rounding,
                          .report =
                              options.is_verbose || !options.explained.empty() ? &report : nullptr};
  if (options.keeps_special_values || options.changes_special_values)
    rewrites.may_change_special_values = options.changes_special_values;
  Graph graph = load_to_transform(options.model);
  const Index before = count_operations(graph);
  for (const Pass& pass : chosen)
    graph = about(options.model.path, [&] { return run_pass(graph, pass, rewrites); });
  onnx::save(options.model.output, graph);
  std::cout << options.model.output << ": " << count_operations(graph) << " operations, from "
            << before << '\n';
  print_report(report, options);
  return done;
}

} // namespace

void define_optimize(const Command& tenon) {
  const Command command =
      tenon.subcommand("optimize", "Applies passes and saves the result as ONNX");
  OptimizeOptions& options = command.runs(optimize_model);
  add_options(command, options.model).optional();
  command.add("-o,--output", "OUT.onnx", options.model.output, "Where to save; it may be MODEL");
  command.add("--passes", "A,B,...", options.passes,
              "These, in this order, instead of the default pipeline");
  command.flag("--list-passes", options.lists_passes, "Prints the passes, one a line");
  command.flag("--keep-rounding", options.keeps_rounding, "Leaves out rules that change rounding");
  command.flag("--keep-special-values", options.keeps_special_values,
               "Keeps what comes of NaN, infinity and -0, as is the default");
  command.flag("--change-special-values", options.changes_special_values,
               "Allows rules that change those, or what overflows");
  add_defaults_option(command, options.model);
  command.flag("--verbose", options.is_verbose, "Prints which rules fired");
  command.add("--explain", "RULE", options.explained,
              "Says how often a rule fired, or why it did not");
}

} // namespace tool
