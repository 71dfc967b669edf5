// `tenon bench`: times a model, as a whole and step by step.
#include <filesystem>
#include <iostream>

#include <tenon/bench/benchmark_json.hpp>
#include <tenon/bench/ratio.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/output_file.hpp>

#include "../cases.hpp"
#include "../format.hpp"
#include "../inputs.hpp"
#include "../jit.hpp"
#include "../model.hpp"
#include "../profile.hpp"
#include "../steps.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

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
