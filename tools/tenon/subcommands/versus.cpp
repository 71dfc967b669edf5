// `tenon versus`: whether a new model, program or set of results is slower than an old one.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include <tenon/bench/benchmark_json.hpp>
#include <tenon/bench/ratio.hpp>
#include <tenon/core/thread_pool.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/output_file.hpp>

#include "../format.hpp"
#include "../inputs.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct VersusOptions {
  std::string paths[2];
  std::vector<std::string> dimensions;
  std::vector<std::string> inputs;
  EngineOptions engine;
  bool runs_programs = false;
  std::vector<std::string> arguments;
  double seconds = 2;
  double fail_above = -1; ///< in percent; negative if nothing fails
  std::string benchmark_out;
};

/// Benchmarks in the order in which they first appear.
class Results {
public:
  BenchmarkRuns& operator[](const std::string& name) {
    const auto [position, is_new] = positions_.emplace(name, all.size());
    if (is_new) all.push_back({name});
    return all[position->second];
  }
  bool has(const std::string& name) const { return positions_.contains(name); }

  std::vector<BenchmarkRuns> all;

private:
  std::map<std::string, std::size_t> positions_;
};

double seconds_in(const std::string& unit) {
  const std::map<std::string, double> units{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}};
  if (!units.contains(unit)) fail(ErrorKind::bad_input, "'", unit, "' is no unit of time");
  return units.at(unit);
}

/// Google Benchmark writes `NaN` and `Infinity`, which JSON lacks: the spread of a counter that is
/// always zero is one such.
std::string with_nulls(std::string_view text) {
  std::string json;
  for (bool is_quoted = false; !text.empty();) {
    std::size_t length = 0;
    for (const std::string_view word : {"NaN", "-NaN", "Infinity", "-Infinity"})
      if (!is_quoted && text.starts_with(word)) length = word.size();
    const bool is_null = length != 0;
    if (!is_null) length = text[0] == '\\' && text.size() > 1 ? 2 : 1;
    if (text[0] == '"') is_quoted = !is_quoted;
    json += is_null ? "null" : text.substr(0, length);
    text.remove_prefix(length);
  }
  return json;
}

/// Takes the repetitions, and leaves the means and the like that follow them.
Results parse_results(std::string_view text) {
  Results results;
  try {
    const nlohmann::json json = nlohmann::json::parse(with_nulls(text));
    for (const nlohmann::json& entry : json.at("benchmarks")) {
      if (entry.value("run_type", "iteration") != "iteration" || entry.value("skipped", false))
        continue;
      BenchmarkRuns& runs = results[entry.at("name").get<std::string>()];
      if (entry.value("error_occurred", false)) {
        runs.error = "failed: " + entry.value("error_message", "");
        continue;
      }
      runs.seconds.push_back(entry.at("real_time").get<double>() *
                             seconds_in(entry.value("time_unit", "ns")));
      if (!(runs.seconds.back() > 0))
        fail(ErrorKind::bad_input, "a time of '", runs.name, "' is not positive");
    }
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::bad_input, "this is not Google Benchmark's JSON: ", error.what());
  }
  if (results.all.empty()) fail(ErrorKind::bad_input, "it has no repetition of any benchmark");
  return results;
}

std::string shell_quoted(const std::string& word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

Results run_program(const std::string& path, const std::vector<std::string>& arguments) {
  std::string line = shell_quoted(path.find('/') == std::string::npos ? "./" + path : path);
  for (const std::string& argument : arguments) line += ' ' + shell_quoted(argument);
  line += " --benchmark_format=json";
  std::FILE* const pipe = popen(line.c_str(), "re"); // NOLINT(cert-env33-c): every word is quoted
  if (pipe == nullptr) fail(ErrorKind::bad_input, "it could not be started");
  std::string printed;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) printed += static_cast<char>(c);
  if (pclose(pipe) != 0) fail(ErrorKind::bad_input, "the program failed");
  return parse_results(printed);
}

/// One process is one sample, as its memory lies the same for all its repetitions.
void time_programs(const VersusOptions& options, Results (&sides)[2]) {
  take_turns(2, options.seconds, fewest_pairs, [&](Index side) {
    const std::string& path = options.paths[side];
    const Results results = about(path, [&] { return run_program(path, options.arguments); });
    for (const BenchmarkRuns& runs : results.all) {
      if (runs.error.empty()) sides[side][runs.name].seconds.push_back(median_of(runs.seconds));
      else sides[side][runs.name].error = runs.error;
    }
  });
}

bool has_open_sizes(const proto::Model& file) {
  const auto is_open = [](const proto::Dimension& axis) { return axis.value.value_or(-1) < 0; };
  return std::ranges::any_of(file.graph.inputs, [&](const proto::ValueInfo& input) {
    return !input.type.shape || std::ranges::any_of(*input.type.shape, is_open);
  });
}

/// A ratio says little if one model had more to do.
void note_unequal_inputs(Span<Array> before, Span<Array> after) {
  for (Index i = 0; i < lesser(before.size(), after.size()); ++i) {
    if (!before[i].has_value() || !after[i].has_value() || before[i].shape() == after[i].shape())
      continue;
    std::cerr << join("tenon: note: input ", i, " is ", describe(before[i].shape()),
                      " for the old model, but ", describe(after[i].shape()), " for the new one\n");
    return;
  }
}

void time_models(const VersusOptions& options, Results (&sides)[2]) {
  SessionOptions shared = session_options(options.engine);
  if (shared.threads != 1) shared.pool = std::make_shared<ThreadPool>(shared.threads);
  std::vector<Session> sessions;
  Vec<Array> inputs[2];
  Vec<Array> outputs[2];
  proto::Model files[] = {proto::read_model(options.paths[0]), proto::read_model(options.paths[1])};
  const bool is_open[] = {has_open_sizes(files[0]), has_open_sizes(files[1])};
  for (const Index side : {0, 1}) {
    const std::string& path = options.paths[side];
    ModelOptions chosen{path, options.dimensions};
    // One model may be the other with its sizes fixed.
    if (!is_open[side] && is_open[1 - side]) chosen.dimensions.clear();
    const ReadyModel model = ready_to_time(chosen, std::move(files[side]), options.inputs);
    inputs[side] = model.inputs;
    about(path, [&] {
      sessions.emplace_back(model.graph, shared);
      sessions.back().run_into(inputs[side], outputs[side]);
    });
  }
  note_unequal_inputs(inputs[0], inputs[1]);
  const auto times = time_in_turns(2, options.seconds, [&](Index side) {
    sessions[static_cast<std::size_t>(side)].run_into(inputs[side], outputs[side]);
  });
  sides[0]["model"].seconds = times[0];
  sides[1]["model"].seconds = times[1];
}

void save_results(const std::string& path, const Results (&sides)[2]) {
  std::vector<BenchmarkRuns> both;
  for (const Index side : {0, 1})
    for (const BenchmarkRuns& runs : sides[side].all)
      both.push_back({(side == 0 ? "old/" : "new/") + runs.name, runs.seconds, runs.error});
  write_file(path, benchmark_json(both));
}

std::string time_text(const BenchmarkRuns& runs) {
  return runs.seconds.empty() ? "" : significant(median_of(runs.seconds) * 1e6, 5);
}

/// Returns how many benchmarks do not show that they are within `margin`: a check that cannot tell
/// must not pass.
Index print_comparison(Results (&sides)[2], bool are_paired, double margin) {
  std::vector<Row> rows = {{"benchmark", "old us", "new us", "the new one is"}};
  Index failures = 0;
  for (const BenchmarkRuns& old : sides[0].all) {
    BenchmarkRuns next{.name = old.name, .error = "missing"};
    if (sides[1].has(old.name)) next = sides[1][old.name];
    const TimeRatio ratio = are_paired ? paired_ratio(old.seconds, next.seconds)
                                       : unpaired_ratio(old.seconds, next.seconds);
    std::string verdict = ratio_text(ratio);
    if (!next.error.empty()) verdict = next.error;
    else if (!old.error.empty()) verdict = "mended";
    if (!next.error.empty() || (old.error.empty() && (ratio.low == 0 || ratio.is_slower(margin))))
      ++failures;
    rows.push_back({old.name, time_text(old), time_text(next), verdict});
  }
  for (const BenchmarkRuns& next : sides[1].all) {
    if (sides[0].has(next.name)) continue;
    rows.push_back({next.name, "", time_text(next), next.error.empty() ? "added" : next.error});
    if (!next.error.empty()) ++failures;
  }
  print_table(rows, "lrrl");
  return failures;
}

ExitStatus compare_times(const VersusOptions& options) {
  const bool are_results = !options.runs_programs && options.paths[0].ends_with(".json");
  if (!options.runs_programs && are_results != options.paths[1].ends_with(".json"))
    throw UsageError("OLD and NEW must both be .json files, or both be models");
  if (!options.runs_programs && !options.arguments.empty())
    throw UsageError("--argument is for programs, which need --run");
  Results sides[2];
  if (options.runs_programs) time_programs(options, sides);
  else if (!are_results) time_models(options, sides);
  else
    for (const Index side : {0, 1}) sides[side] = parse_file(options.paths[side], parse_results);
  if (!options.benchmark_out.empty()) save_results(options.benchmark_out, sides);
  const Index failures = print_comparison(sides, !are_results, options.fail_above / 100);
  if (options.fail_above < 0 || failures == 0) return done;
  std::cerr << "tenon: " << failures << " of the benchmarks became more than "
            << significant(options.fail_above)
            << "% slower, failed, went missing, or had fewer than four repetitions\n";
  return bad_input;
}

} // namespace

void define_versus(const Command& tenon) {
  const Command command = tenon.subcommand(
      "versus", "Compares the times of two models, benchmark programs or files of results");
  VersusOptions& options = command.runs(compare_times);
  command.add("OLD", "", options.paths[0], "An ONNX file, or Google Benchmark's .json").required();
  command.add("NEW", "", options.paths[1], "Another of the same kind").required();
  command.flag("--run", options.runs_programs,
               "OLD and NEW are Google Benchmark programs, to run in turns");
  command.add("--argument", "WORD", options.arguments, "Is passed to both programs");
  command
      .add("--seconds", "S", options.seconds,
           "How long to take turns, for at least six rounds (default 2)")
      .between(0, 86400);
  command
      .add("--fail-above", "PERCENT", options.fail_above,
           "Exits with 1 if anything is surely slower by more than this")
      .between(0, 1e6);
  command.add("--benchmark-out", "FILE", options.benchmark_out,
              "Writes the times as Google Benchmark's JSON");
  add_dimension_option(command, options.dimensions);
  add_input_option(command, options.inputs);
  add_options(command, options.engine);
}

} // namespace tool
