// One plan tries a move on every layer at once, and takes turns with the best plan so far. Each
// layer is so timed in its place, with the caches as its neighbours leave them, and the number of
// plans does not grow with the number of layers.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>

#include <tenon/bench/tune.hpp>
#include <tenon/bench/tuning_trial.hpp>
#include <tenon/core/thread_pool.hpp>

namespace tenon::inline TENON_ABI {
namespace detail::tuning {

class Tuner {
public:
  Tuner(const Graph& graph, Span<Array> inputs, const TuneOptions& options)
      : graph_(graph), inputs_(inputs), options_(options),
        engine_{options.session.threads > 1,
                options.session.jit != nullptr && options.session.backend == Backend::automatic} {}

  Choices tune(TuningReport& report) {
    show_progress();
    best_ = plan({});
    const double planning = watch_.seconds();
    report.untuned_seconds = seconds_of([&] { best_->run(); });
    // The verdict plans three times, and has two timings of two models, which may warm up.
    const double least = 3 * planning + 2 * 2 * fewest_pairs * report.untuned_seconds;
    search_end_ = options_.seconds - greater_of(verdict_share * options_.seconds, least);
    for (bool has_gained = true; has_gained && !report.ran_out_of_time;)
      has_gained = try_all_moves(report);
    if (trials_ == 1 && refusal_) std::rethrow_exception(refusal_); // nothing could be compared
    show_progress();
    if (!best_->choices.empty()) give_verdict(report);
    report.trials = trials_;
    return report.is_kept ? best_->choices : Choices();
  }

private:
  /// Of the time, for checking the winners afresh.
  static constexpr double verdict_share = 0.25;
  /// Two plans alike differ by up to this much in a layer, and in the whole model, by where their
  /// memory happens to lie.
  static constexpr double least_layer_gain = 0.02;
  static constexpr double least_model_gain = 0.01;
  /// The search may be wrong now and then, as the verdict follows. Three pairs give this much.
  static constexpr double search_confidence = 0.7;
  static constexpr Index fewest_search_pairs = 3;

  void show_progress() const {
    if (options_.progress)
      options_.progress(watch_.seconds() < options_.seconds ? watch_.seconds() / options_.seconds
                                                            : 1);
  }

  std::unique_ptr<Trial> plan(Choices choices) {
    auto trial = std::make_unique<Trial>(graph_, inputs_, options_.session, std::move(choices));
    ++trials_;
    return trial;
  }

  Choices after(Move move) const {
    Choices choices = best_->choices;
    for (const auto& [signature, layer] : best_->layers) {
      const auto known = choices.find(signature);
      KernelChoice choice = known == choices.end() ? KernelChoice() : known->second;
      if (move(layer, engine_, choice) && std::ssize(choices) < most_layer_choices)
        choices[signature] = choice;
    }
    return choices;
  }

  bool try_all_moves(TuningReport& report) {
    constexpr double spare_shares = 3; // for planning, and for the moves of a later pass
    const Choices before = best_->choices;
    const Span<Move> all(moves, std::ssize(moves));
    for (Index i = 0; i < all.size(); ++i) {
      if (after(all[i]) == best_->choices) continue;
      const double left = search_end_ - watch_.seconds();
      report.ran_out_of_time = left < 2 * fewest_search_pairs * best_->call_seconds;
      if (report.ran_out_of_time) break;
      double shares = spare_shares;
      for (const Move move : all.from(i)) shares += after(move) == best_->choices ? 0 : 1;
      show_progress();
#ifdef __cpp_exceptions
      try {
        try_choices(after(all[i]), left / shares);
      } catch (const Error& error) {
        // A choice may need more memory than there is.
        if (error.kind() == ErrorKind::out_of_memory) refusal_ = std::current_exception();
      }
#else
      try_choices(after(all[i]), left / shares);
#endif
    }
    return best_->choices != before;
  }

  /// Whether a layer runs in another way. A kernel may have had no use for its choice.
  static bool differs(const Layer& old, const Trial& next) {
    const auto found = next.layers.find(old.signature);
    if (found == next.layers.end() || found->second.kernels != old.kernels) return true;
    KernelChoice taken = found->second.taken;
    taken.dense = old.taken.dense;
    taken.channels_last = old.taken.channels_last;
    taken.alone = old.taken.alone;
    taken.code = old.taken.code;
    return taken != old.taken;
  }

  static bool leaves_nchw(const KernelChoice& choice) {
    return choice.dense || choice.channels_last;
  }

  static bool gains(const PairedTimes& times, double least) {
    const TimeRatio ratio = paired_ratio(times[0], times[1], search_confidence);
    return ratio.is_faster() && ratio.median < 1 - least;
  }

  void try_choices(const Choices& proposed, double seconds) {
    std::unique_ptr<Trial> all = plan(proposed);
    Choices changes;
    for (const auto& [signature, layer] : best_->layers)
      if (const auto choice = proposed.find(signature);
          choice != proposed.end() && differs(layer, *all))
        changes.insert(*choice);
    if (changes.empty()) return;
    // Other kernels bring other layouts, for which a neighbour may pay, so the whole model decides.
    const bool moves_work = all->kernels != best_->kernels;
    if (moves_work) seconds /= 2;
    auto times = time_layers(*best_, *all, seconds, fewest_search_pairs);
    Choices winners = best_->choices;
    for (const auto& [signature, choice] : changes)
      if (gains(times[signature], least_layer_gain)) winners[signature] = choice;

    const bool changes_layouts = std::ranges::any_of(changes, [&](const auto& change) {
      const Layer& layer = best_->layers.at(change.first);
      return layer.has("sparse") && leaves_nchw(change.second);
    });
    const bool has_winners = winners != best_->choices;
    if (!moves_work) {
      all.reset();
      if (has_winners) best_ = plan(winners);
      return;
    }
    // Layers beside sparse ones may gain only if they all change their layout together.
    if (!changes_layouts) all.reset();
    if (has_winners) keep_if_faster(plan(winners), seconds / 2);
    if (all != nullptr) keep_if_faster(std::move(all), seconds / 2);
  }

  void keep_if_faster(std::unique_ptr<Trial> trial, double seconds) {
    if (gains(time_models(*best_, *trial, seconds, fewest_search_pairs), least_model_gain))
      best_ = std::move(trial);
  }

  /// The search picked the plans that happened to do well, so these are new ones. A layer keeps its
  /// choice if it gains again, or if its neighbours' layout may hang on it, and the model keeps
  /// them all if it surely does.
  void give_verdict(TuningReport& report) {
    Choices choices = std::move(best_->choices);
    best_.reset();
    best_ = plan(choices);
    const std::unique_ptr<Trial> untuned = plan({});
    const double seconds =
        lesser(options_.seconds - watch_.seconds(), verdict_share * options_.seconds) / 2;
    auto times = time_layers(*untuned, *best_, seconds, fewest_pairs);
    std::vector<std::string> order = untuned->order;
    for (const std::string& signature : best_->order)
      if (!untuned->layers.contains(signature)) order.push_back(signature);
    for (const std::string& signature : order) {
      const auto choice = choices.find(signature);
      if (choice == choices.end()) continue;
      const auto old = untuned->layers.find(signature);
      const auto next = best_->layers.find(signature);
      const bool is_in_both = old != untuned->layers.end() && next != best_->layers.end();
      const PairedTimes& pairs = times[signature];
      if (is_in_both && !(old->second.has("sparse") && leaves_nchw(choice->second)) &&
          !gains(pairs, least_model_gain)) {
        choices.erase(choice);
        continue;
      }
      const Layer& layer = (old != untuned->layers.end() ? old : next)->second;
      const double before = pairs[0].empty() ? 0 : median_of(pairs[0]);
      report.layers.push_back({layer.node, signature, layer.taken, choice->second, before,
                               before * paired_ratio(pairs[0], pairs[1]).median});
    }
    if (choices.empty()) return;
    best_.reset();
    best_ = plan(choices);
    const PairedTimes whole = time_models(*untuned, *best_, seconds, fewest_pairs);
    report.untuned_seconds = median_of(whole[0]);
    report.ratio = paired_ratio(whole[0], whole[1]);
    report.is_kept = report.ratio.is_faster() && report.ratio.median < 1 - least_model_gain;
  }

  const Graph& graph_;
  Span<Array> inputs_;
  const TuneOptions& options_;
  Engine engine_;
  Stopwatch watch_;
  double search_end_ = 0;
  Index trials_ = 0;
  std::exception_ptr refusal_;
  std::unique_ptr<Trial> best_;
};

} // namespace detail::tuning

TENON_DECL Graph tune(const Graph& graph, Span<Array> inputs, const TuneOptions& options) {
  if (!(options.seconds >= 0))
    detail::fail(ErrorKind::bad_input, "tune: 'seconds' must not be negative");
  if (options.session.backend == Backend::reference)
    detail::fail(ErrorKind::bad_input, "tune: the reference back end has no choices of kernel");
  // The trials share one pool, whose idle threads would otherwise spin through each other's turns.
  TuneOptions pooled = options;
  SessionOptions& session = pooled.session;
  if (session.pool != nullptr) session.threads = session.pool->threads;
  else if (session.threads != 1) session.pool = std::make_shared<ThreadPool>(session.threads);
  TuningReport report;
  const detail::tuning::Choices choices = detail::tuning::Tuner(graph, inputs, pooled).tune(report);
  if (options.progress) options.progress(1);
  if (options.report != nullptr) *options.report = std::move(report);
  return detail::tuning::with_tuning(graph, choices, session.threads);
}

} // namespace tenon::inline TENON_ABI
