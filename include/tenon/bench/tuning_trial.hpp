// A model with one set of choices, and the timing of two such against each other.
#pragma once

#include <array>
#include <map>
#include <string>

#include <tenon/bench/ratio.hpp>
#include <tenon/bench/tuning_moves.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/exec/session/tuning.hpp>

namespace tenon::inline TENON_ABI::detail::tuning {

/// By the layers' signatures.
using Choices = std::map<std::string, KernelChoice>;

inline Graph with_tuning(Graph graph, const Choices& choices, int threads) {
  Text lines;
  for (const auto& [layer, choice] : choices) lines += choice_line(layer, choice);
  metadata_entry(graph, tuning_key(threads)) = lines;
  return graph;
}

class Trial {
public:
  Trial(const Graph& graph, Span<Array> inputs, const SessionOptions& options, Choices chosen)
      : choices(std::move(chosen)), session_(with_tuning(graph, choices, options.threads), options),
        inputs_(inputs) {
    session_.run(inputs_, {}, &profile_);
    for (const ProfileEvent& step : profile_) {
      if (step.layer.empty()) continue;
      kernels += join(step.kernel, ' ');
      call_seconds += step.seconds;
      Layer& layer = layers.try_emplace(step.layer, Layer{step.layer, step.node}).first->second;
      if (layer.flops < 0) order.push_back(step.layer);
      if (!layer.has(step.kernel)) layer.kernels += join(' ', step.kernel, ' ');
      if (step.flops <= layer.flops) continue;
      layer.flops = step.flops;
      layer.taken = step.choice;
    }
  }

  Choices choices;
  std::map<std::string, Layer> layers;
  std::vector<std::string> order; ///< of the layers' first steps
  std::string kernels;            ///< of all the steps
  double call_seconds = 0;        ///< roughly

  void run() { session_.run_into(inputs_, outputs_); }

  /// The seconds of each layer that `other` has too. One that it lacks was joined to the one before
  /// it there, and so counts toward that.
  std::map<std::string_view, double> time_layers(const Trial& other) {
    constexpr Index most_calls = 8; // profiling a tiny step takes longer than the step
    const TurnLength length(call_seconds);
    const Index calls = lesser(length.calls, most_calls);
    if (length.warms_up) run();
    std::map<std::string_view, double> seconds;
    for (Index call = 0; call < calls; ++call) {
      profile_.clear();
      session_.run(inputs_, {}, &profile_);
      double* owner = nullptr;
      for (const ProfileEvent& step : profile_) {
        if (step.layer.empty()) continue;
        const auto shared = other.layers.find(step.layer);
        if (shared != other.layers.end()) owner = &seconds[shared->first];
        if (owner != nullptr) *owner += step.seconds / static_cast<double>(calls);
      }
    }
    return seconds;
  }

private:
  Session session_;
  Span<Array> inputs_;
  Vec<Array> outputs_;
  Profile profile_;
};

/// The seconds of each round, for the old trial and for the new.
using PairedTimes = std::array<std::vector<double>, 2>;

inline std::map<std::string, PairedTimes> time_layers(Trial& old, Trial& next, double seconds,
                                                      Index fewest) {
  std::map<std::string, PairedTimes> times;
  take_turns(2, seconds, fewest, [&](Index turn) {
    for (const auto& [layer, time] : turn == 0 ? old.time_layers(next) : next.time_layers(old))
      times[std::string(layer)][static_cast<std::size_t>(turn)].push_back(time);
  });
  return times;
}

inline PairedTimes time_models(Trial& old, Trial& next, double seconds, Index fewest) {
  const auto times =
      time_in_turns(2, seconds, [&](Index turn) { (turn == 0 ? old : next).run(); }, fewest);
  return {times[0], times[1]};
}

} // namespace tenon::inline TENON_ABI::detail::tuning
