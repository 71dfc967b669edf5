#include "profile.hpp"

#include <algorithm>
#include <iostream>
#include <map>

#include <tenon/bench/latency.hpp>
#include <tenon/bench/roofline_plot.hpp>
#include <tenon/io/output_file.hpp>

#include "format.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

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

} // namespace

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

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

} // namespace tool
