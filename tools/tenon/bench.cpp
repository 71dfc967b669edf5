// `tenon bench`: times a model, as a whole and step by step.
#include <algorithm>
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include <tenon/bench/benchmark_json.hpp>
#include <tenon/bench/ratio.hpp>
#include <tenon/bench/roofline_plot.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/output_file.hpp>

#include "cases.hpp"
#include "format.hpp"
#include "inputs.hpp"
#include "jit.hpp"
#include "model.hpp"
#include "steps.hpp"
#include "subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

using Json = nlohmann::ordered_json;

struct BenchOptions {
  ModelOptions model;
  EngineOptions engine;
  StepOptions stepping;
  std::vector<std::string> inputs;
  double seconds = 1;
  bool profile = false;
  bool json = false;
  std::string trace;
  std::string roofline;
  std::string benchmark_out;
  bool cold = false;

  bool needs_profile() const { return profile || !roofline.empty(); }
};

/// Names in a model need not be valid UTF-8.
std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Runs the model once, and appends its steps.
using ProfiledRun = std::function<void(Profile*)>;

/// Leaves a loop or a branch only the time that the steps of its body did not take, so that the
/// shares add up.
void remove_nested_time(Profile& run) {
  std::vector<std::pair<double, double>> ended; // the start and the length of each outermost step
  for (ProfileEvent& step : run) {
    const double whole = step.seconds;
    for (; !ended.empty() && ended.back().first >= step.start_seconds; ended.pop_back())
      step.seconds = std::max(step.seconds - ended.back().second, 0.0);
    ended.emplace_back(step.start_seconds, whole);
  }
}

/// Each step with its median time over many runs.
Profile typical_profile(const ProfiledRun& run_once, double seconds, const CacheEvictor* caches) {
  constexpr std::size_t most_runs = 200;
  std::vector<Profile> runs;
  for (const Stopwatch watch;
       runs.empty() || (watch.seconds() < seconds && runs.size() < most_runs);) {
    if (caches != nullptr) caches->evict();
    run_once(&runs.emplace_back());
  }
  for (Profile& run : runs) remove_nested_time(run);
  Profile typical = runs.back();
  for (std::size_t step = 0; step < typical.size(); ++step) {
    std::vector<double> times;
    for (const Profile& run : runs)
      if (run.size() == typical.size()) times.push_back(run[step].seconds);
    typical[step].seconds = quantile(times, 0.5);
  }
  return typical;
}

struct StepTotal {
  ProfileEvent sum;
  Index calls = 0;
  double least_seconds = 0; ///< that the roofline allows

  double roofline_percent() const {
    return sum.seconds == 0 ? 0 : 100 * least_seconds / sum.seconds;
  }
};

/// Sums the events that `key` does not tell apart, in order of first appearance.
template <class Key>
std::vector<StepTotal> totals_by(const Profile& profile, int threads, const Key& key) {
  std::vector<StepTotal> totals;
  std::map<std::string, std::size_t> positions;
  for (const ProfileEvent& event : profile) {
    const auto [position, is_new] = positions.emplace(key(event), totals.size());
    if (is_new)
      totals.push_back({{.node = event.node,
                         .op = event.op,
                         .kernel = event.kernel,
                         .layer = event.layer,
                         .choice = event.choice}});
    StepTotal& total = totals[position->second];
    total.sum.flops += event.flops;
    total.sum.bytes += event.bytes;
    total.sum.seconds += event.seconds;
    total.least_seconds += roofline_seconds({event.flops, event.bytes}, threads);
    ++total.calls;
  }
  return totals;
}

/// The steps of a loop's body come once.
std::vector<StepTotal> step_totals(const Profile& profile, int threads) {
  return totals_by(profile, threads, [](const ProfileEvent& event) {
    return join(event.node, '\n', event.op, '\n', event.kernel, '\n', event.flops, '\n',
                event.bytes);
  });
}

bool is_reference(const ProfileEvent& event) { return event.kernel == "reference"; }

Row timing_columns(const StepTotal& total, double whole_seconds) {
  const ProfileEvent& sum = total.sum;
  const auto rate = [&](Index amount) {
    return amount == 0 || sum.seconds == 0
               ? ""
               : decimals(static_cast<double>(amount) / sum.seconds / 1e9, 1);
  };
  return {decimals(sum.seconds * 1e6, 2),
          decimals(100 * sum.seconds / whole_seconds, 1),
          rate(sum.flops),
          rate(sum.bytes),
          decimals(total.roofline_percent(), 0),
          join(total.calls),
          is_reference(sum) ? "reference (slow)" : sum.kernel};
}

void print_profile(const Profile& profile, int threads) {
  double whole_seconds = 0;
  for (const ProfileEvent& step : profile) whole_seconds += step.seconds;
  const Row titles = {"us", "%", "GFLOP/s", "GB/s", "%roof", "calls", "kernel", "operator", "node"};
  std::vector<Row> steps = {titles};
  for (const StepTotal& total : step_totals(profile, threads)) {
    steps.push_back(timing_columns(total, whole_seconds));
    steps.back().insert(steps.back().end(), {total.sum.op, total.sum.node});
  }
  std::cout << "\nSteps, which take " << decimals(whole_seconds * 1e6, 2)
            << " us when each is timed\n";
  print_table(steps, "rrrrrrlll");

  std::vector<StepTotal> totals =
      totals_by(profile, threads, [](const ProfileEvent& event) { return event.kernel; });
  std::ranges::sort(totals, std::greater(),
                    [](const StepTotal& total) { return total.sum.seconds; });
  std::vector<Row> kernels = {Row(titles.begin(), titles.end() - 2)};
  for (const StepTotal& total : totals) kernels.push_back(timing_columns(total, whole_seconds));
  std::cout << "\nKernels\n";
  print_table(kernels, "rrrrrrl");
}

Json profile_json(const Profile& profile, int threads) {
  Json steps = Json::array();
  for (const StepTotal& total : step_totals(profile, threads)) {
    const ProfileEvent& sum = total.sum;
    Json& step = steps.emplace_back();
    step["node"] = sum.node;
    step["op"] = sum.op;
    step["kernel"] = sum.kernel;
    step["layer"] = sum.layer;
    step["choice"] = choice_text(sum.choice).view();
    step["calls"] = total.calls;
    step["us"] = sum.seconds * 1e6;
    step["flops"] = sum.flops;
    step["bytes"] = sum.bytes;
    step["roofline_percent"] = total.roofline_percent();
  }
  return steps;
}

void write_roofline(const std::string& path, const Profile& profile, int threads) {
  std::vector<RooflinePoint> points;
  for (const StepTotal& total : step_totals(profile, threads)) {
    const ProfileEvent& sum = total.sum;
    points.push_back(
        {sum.kernel, join(sum.node, ' ', sum.layer), {sum.flops, sum.bytes}, sum.seconds});
  }
  write_file(path, RooflinePlot(points, measured_roofs(threads)).svg());
}

struct Timing {
  Latency latency;
  std::vector<EventCount> events = {};
  const CacheEvictor* caches = nullptr; ///< if each run started cold
};

/// `caches` is null unless each run starts cold.
template <class Run>
Timing time_runs(const BenchOptions& options, const Run& run, const CacheEvictor* caches) {
  const auto measure = [&](double seconds) {
    return caches != nullptr ? measure_cold_latency(run, seconds, *caches)
                             : measure_latency(run, seconds);
  };
  Timing timing{measure(options.seconds), {}, caches};
  timing.events = count_events(run, timing.latency.median_us / 1e6, caches);
  if (options.benchmark_out.empty()) return timing;
  constexpr int repetitions = 10;
  BenchmarkRuns runs{.name = "model", .counters = timing.events};
  for (int i = 0; i < repetitions; ++i)
    runs.seconds.push_back(measure(options.seconds / repetitions).median_us / 1e6);
  write_file(options.benchmark_out, benchmark_json({runs}));
  return timing;
}

Json jit_json(const JitStatistics& jit) {
  Json json;
  json["ms"] = jit.seconds * 1e3;
  json["compiled"] = jit.compiled;
  json["found_in_memory"] = jit.found_in_memory;
  json["found_on_disk"] = jit.found_on_disk;
  json["fallbacks"] = jit.fallbacks;
  return json;
}

/// One run, in the Trace Event format that Chrome and Perfetto open.
void write_trace(const std::string& path, const ProfiledRun& run_once) {
  Profile profile;
  run_once(&profile);
  Json trace;
  Json& events = trace["traceEvents"] = Json::array();
  for (const ProfileEvent& step : profile) {
    Json& event = events.emplace_back();
    event["name"] = step.node.empty() ? step.op : step.node;
    event["cat"] = step.kernel;
    event["ph"] = "X";
    event["ts"] = step.start_seconds * 1e6;
    event["dur"] = step.seconds * 1e6;
    event["pid"] = event["tid"] = 1;
    event["args"]["op"] = step.op;
    event["args"]["flops"] = step.flops;
    event["args"]["bytes"] = step.bytes;
  }
  write_file(path, json_text(trace) + '\n');
}

void report(const BenchOptions& options, const Timing& timing, const ProfiledRun& run_once,
            double load_ms) {
  const auto& [latency, events, caches] = timing;
  const Profile profile =
      options.needs_profile() ? typical_profile(run_once, options.seconds / 2, caches) : Profile();
  if (!options.roofline.empty()) write_roofline(options.roofline, profile, options.engine.threads);
  if (!options.trace.empty()) write_trace(options.trace, run_once);
  const std::optional<JitStatistics> jit = options.profile ? jit_statistics() : std::nullopt;
  if (options.json) {
    Json json;
    json["median_us"] = latency.median_us;
    json["mean_us"] = latency.mean_us;
    json["p99_us"] = latency.p99_us;
    json["min_us"] = latency.min_us;
    json["max_us"] = latency.max_us;
    json["load_ms"] = load_ms;
    json["runs"] = latency.runs;
    json["threads"] = options.engine.threads;
    for (const EventCount& event : events) json[std::string(event.name)] = event.count;
    if (options.profile) json["profile"] = profile_json(profile, options.engine.threads);
    if (jit) json["jit"] = jit_json(*jit);
    std::cout << json_text(json) << '\n';
    return;
  }
  std::cout << "median " << decimals(latency.median_us, 2) << " us, p99 "
            << decimals(latency.p99_us, 2) << " us, min " << decimals(latency.min_us, 2)
            << " us, max " << decimals(latency.max_us, 2) << " us over " << latency.runs
            << " runs; load " << decimals(load_ms, 1) << " ms\n";
  if (!events.empty())
    std::cout << "each run, on the calling thread: " << events_text(events) << '\n';
  else if (options.profile) std::cout << "this machine gives no counts of cycles or cache misses\n";
  if (options.profile) print_profile(profile, options.engine.threads);
  if (jit)
    std::cout << "\nJIT: " << decimals(jit->seconds * 1e3, 1) << " ms; routines compiled "
              << jit->compiled << ", found in memory " << jit->found_in_memory << ", found on disk "
              << jit->found_on_disk << "; fall-backs " << jit->fallbacks << '\n';
}

void bench_steps(const BenchOptions& options, const ModelFile& model, Vec<Array> inputs,
                 double read_seconds) {
  constexpr int usual_steps = 32;
  StepOptions stepping = options.stepping;
  if (stepping.steps == 0) stepping.steps = usual_steps;
  const Vec<bool> is_state = add_first_state(model, stepping, inputs);
  if (model.knows_input_shapes()) add_made_up_inputs(model, is_state, inputs);
  require_all_inputs(model, inputs);
  const Stopwatch preparing;
  Stepper stepper(model, stepping, options.engine, inputs, is_state);
  stepper.step();
  const double load_ms = (read_seconds + preparing.seconds()) * 1e3;
  const Latency latency = stepper.measure(options.seconds);
  stepper.note_copies();
  report(options, {latency}, [&](Profile* profile) { stepper.step({}, profile); }, load_ms);
}

/// Takes the data sets of a folder in the ONNX test layout in turn, on one session.
void bench_case(const BenchOptions& options) {
  if (!options.inputs.empty() || options.stepping.are_given())
    throw UsageError("a case folder has its own inputs, so it takes no -i, --carry or --steps");
  ModelOptions chosen = options.model;
  chosen.path = std::filesystem::path(chosen.path) / "model.onnx";
  const Stopwatch reading;
  proto::Model file = proto::read_model(chosen.path);
  const double parse_seconds = reading.seconds();
  std::vector<GivenInputs> given;
  for (const std::string& data : data_sets(options.model.path))
    given.push_back(read_test_inputs(file, numbered_files(data, "input")));
  const Stopwatch loading;
  const ModelFile model(chosen, std::move(file), names_of(given[0]));
  struct Turn {
    Vec<Array> inputs;
    Session session;
    Vec<Array> outputs = {};
  };
  std::vector<Turn> turns;
  about(options.model.path, [&] {
    double load_ms = 0;
    for (const GivenInputs& set : given) {
      if (names_of(set) != names_of(given[0]))
        fail(ErrorKind::bad_input, "its data sets give different inputs");
      Vec<Array> inputs = fit_inputs(model, set);
      settle_state(model.interface(), inputs);
      require_all_inputs(model, inputs);
      const bool is_new = turns.empty() || model.depends_on_shapes();
      turns.push_back({inputs, is_new ? make_session(model.graph_for(inputs), options.engine)
                                      : turns[0].session});
      if (turns.size() > 1) continue;
      turns[0].session.run(inputs);
      load_ms = (parse_seconds + loading.seconds()) * 1e3;
    }
    std::size_t next = 0;
    const auto run_next = [&] {
      Turn& turn = turns[next];
      (model.depends_on_shapes() ? turn : turns[0]).session.run_into(turn.inputs, turn.outputs);
      next = next + 1 == turns.size() ? 0 : next + 1;
    };
    const auto caches = options.cold ? std::make_unique<CacheEvictor>() : nullptr;
    report(
        options, time_runs(options, run_next, caches.get()),
        [&](Profile* profile) { turns[0].session.run(turns[0].inputs, {}, profile); }, load_ms);
  });
}

ExitStatus bench_model(const BenchOptions& options) {
  if ((options.needs_profile() || !options.trace.empty()) && options.engine.backend == "reference")
    throw UsageError("the reference back end has no steps to profile");
  if (options.stepping.are_given() && (options.cold || !options.benchmark_out.empty()))
    throw UsageError("--cold and --benchmark-out time whole runs, and not --carry or --steps");
  if (std::error_code absent; std::filesystem::is_directory(options.model.path, absent)) {
    bench_case(options);
    return done;
  }
  const Stopwatch reading;
  proto::Model file = proto::read_model(options.model.path);
  const double parse_seconds = reading.seconds();
  const GivenInputs given = read_inputs(file, options.inputs);
  const Stopwatch importing;
  const ModelFile model(options.model, std::move(file), names_of(given));
  const double read_seconds = parse_seconds + importing.seconds();
  Vec<Array> inputs = fit_inputs(model, given);
  if (options.stepping.are_given()) {
    about(options.model.path, [&] { bench_steps(options, model, inputs, read_seconds); });
    return done;
  }
  settle_state(model.interface(), inputs);
  if (model.knows_input_shapes())
    about(options.model.path, [&] { add_random_inputs(model.interface(), inputs); });
  about(options.model.path, [&] { require_all_inputs(model, inputs); });
  const Graph graph = model.graph_for(inputs);

  about(options.model.path, [&] {
    // The first run plans and packs weights, so it is part of loading.
    const Stopwatch preparing;
    const Session session = make_session(graph, options.engine);
    session.run(inputs);
    const double load_ms = (read_seconds + preparing.seconds()) * 1e3;
    Vec<Array> outputs;
    const auto caches = options.cold ? std::make_unique<CacheEvictor>() : nullptr;
    report(
        options,
        time_runs(
            options, [&] { session.run_into(inputs, outputs); }, caches.get()),
        [&](Profile* profile) { session.run(inputs, {}, profile); }, load_ms);
  });
  return done;
}

} // namespace

void define_bench(const Command& tenon) {
  const Command command =
      tenon.subcommand("bench", "Times a model, on given or random inputs, or a case folder");
  BenchOptions& options = command.runs(bench_model);
  add_options(command, options.model);
  add_input_option(command, options.inputs);
  command.add("--seconds", "S", options.seconds, "How long to measure (default 1)")
      .between(0, 3600);
  command.flag("--profile", options.profile, "Also times each step");
  command.add("--trace", "FILE", options.trace, "Writes one run as a trace for Chrome or Perfetto");
  command.add("--roofline", "FILE.svg", options.roofline, "Plots each step under the rooflines");
  command.flag("--cold", options.cold, "Empties the caches before each run");
  command.add("--benchmark-out", "FILE", options.benchmark_out,
              "Also times ten repetitions, and writes them as Google Benchmark's JSON");
  command.flag("--json", options.json, "Prints the results as JSON");
  add_options(command, options.stepping);
  add_options(command, options.engine);
}

} // namespace tool
