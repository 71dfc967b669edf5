// How much longer one thing takes than another, on a machine whose noise has no known shape.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <tenon/bench/latency.hpp>
#include <tenon/bench/number_text.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI {

/// A new time over an old one, and the interval that holds the true ratio with 95% confidence. Too
/// few samples leave the interval open.
struct TimeRatio {
  double median = 1;
  double low = 0;
  double high = std::numeric_limits<double>::infinity();

  /// Whether it is surely so, by more than the fraction `margin`.
  bool is_faster(double margin = 0) const { return high < 1 - margin; }
  bool is_slower(double margin = 0) const { return low > 1 + margin; }
};

namespace detail {

inline constexpr double usual_confidence = 0.95;
/// Five pairs all agree by chance one time in 16.
inline constexpr Index fewest_pairs = 6;

/// The median of `ratios`, between the `rank`th from either end, if that is not zero.
inline TimeRatio ranked_ratio(std::vector<double> ratios, std::size_t rank) {
  if (ratios.empty()) return {};
  std::sort(ratios.begin(), ratios.end());
  const std::size_t count = ratios.size();
  const double median = std::sqrt(ratios[(count - 1) / 2] * ratios[count / 2]);
  if (rank == 0) return {median};
  return {median, ratios[rank - 1], ratios[count - rank]};
}

/// For times that were taken in turns, so that each pair met the same machine. The interval is the
/// sign test's.
inline TimeRatio paired_ratio(Span<double> before, Span<double> after,
                              double confidence = usual_confidence) {
  std::vector<double> ratios;
  for (Index i = 0; i < lesser(before.size(), after.size()); ++i)
    if (before[i] > 0 && after[i] > 0) ratios.push_back(after[i] / before[i]);
  const auto count = static_cast<double>(ratios.size());
  // The binomial's terms go as logarithms, since the first is 2^-count.
  double log_term = -count * std::log(2.0);
  std::size_t rank = 0;
  for (double tail = std::exp(log_term); tail < (1 - confidence) / 2; tail += std::exp(log_term)) {
    log_term += std::log((count - static_cast<double>(rank)) / static_cast<double>(rank + 1));
    ++rank;
  }
  return ranked_ratio(std::move(ratios), rank);
}

/// For positive times from separate runs: Hodges and Lehmann's estimate, with the interval of the
/// Mann-Whitney test by its normal approximation.
inline TimeRatio unpaired_ratio(Span<double> before, Span<double> after) {
  constexpr double deviations = 1.96;  // of a normal variable, for `usual_confidence`
  constexpr Index most_samples = 1000; // of each side, as every pair is listed
  const Index before_step = greater_of<Index>(ceil_div(before.size(), most_samples), 1);
  const Index after_step = greater_of<Index>(ceil_div(after.size(), most_samples), 1);
  std::vector<double> ratios;
  for (Index i = 0; i < before.size(); i += before_step)
    for (Index j = 0; j < after.size(); j += after_step) ratios.push_back(after[j] / before[i]);
  const auto pairs = static_cast<double>(ratios.size());
  const auto samples = static_cast<double>(ceil_div(before.size(), before_step) +
                                           ceil_div(after.size(), after_step));
  const double rank = pairs / 2 - deviations * std::sqrt(pairs * (samples + 1) / 12);
  return ranked_ratio(std::move(ratios), static_cast<std::size_t>(greater_of(rank, 0.0)));
}

/// Calls `turn(variant)` for each of `variants` in a round, for about `seconds` but at least
/// `fewest` rounds. Each round starts with the next variant, so that none is always first.
template <class Turn>
void take_turns(Index variants, double seconds, Index fewest, const Turn& turn) {
  constexpr Index most_rounds = 400; // more would narrow an interval below the machine's drift
  const Stopwatch watch;
  for (Index round = 0; round < fewest || (round < most_rounds && watch.seconds() < seconds);
       ++round)
    for (Index i = 0; i < variants; ++i) turn((round + i) % variants);
}

/// How a call is timed in its turn. The other variants have had the caches meanwhile, so one call
/// goes untimed, unless it is so long that what it finds there cannot show.
struct TurnLength {
  Index calls = 1;
  bool warms_up = false;

  /// From the time of one call.
  explicit TurnLength(double call_seconds) {
    constexpr double shortest_turn =
        2e-4; // long beside reading the clock, short beside a time slice
    constexpr double shortest_call = 1e-8;
    constexpr double longest_to_warm = 2e-2;
    calls = static_cast<Index>(shortest_turn / greater_of(call_seconds, shortest_call)) + 1;
    warms_up = call_seconds < longest_to_warm;
  }

  /// The seconds of one call.
  template <class Run> double time(const Run& run) const {
    if (warms_up) run();
    const Stopwatch watch;
    for (Index i = 0; i < calls; ++i) {
      run();
      asm volatile("" ::: "memory"); // no call may be merged with the next
    }
    return watch.seconds() / static_cast<double>(calls);
  }
};

/// The seconds of a call of each variant, `run(variant)`, in each round.
template <class Run>
std::vector<std::vector<double>> time_in_turns(Index variants, double seconds, const Run& run,
                                               Index fewest = fewest_pairs) {
  std::vector<TurnLength> lengths;
  for (Index variant = 0; variant < variants; ++variant)
    lengths.emplace_back(seconds_of([&] { run(variant); }));
  std::vector<std::vector<double>> times(lengths.size());
  take_turns(variants, seconds, fewest, [&](Index variant) {
    const auto i = static_cast<std::size_t>(variant);
    times[i].push_back(lengths[i].time([&] { run(variant); }));
  });
  return times;
}

/// Such as `1.25x slower (1.21 to 1.3)`.
inline std::string ratio_text(const TimeRatio& ratio) {
  if (ratio.low == 0) return "too few samples";
  const auto factor = [](std::string_view verdict, double median, double low, double high) {
    return join(number_text(median, 3), verdict, " (", number_text(low, 3), " to ",
                number_text(high, 3), ')');
  };
  if (ratio.is_slower()) return factor("x slower", ratio.median, ratio.low, ratio.high);
  if (ratio.is_faster()) return factor("x faster", 1 / ratio.median, 1 / ratio.high, 1 / ratio.low);
  return join("no difference (", number_text(ratio.low, 3), " to ", number_text(ratio.high, 3),
              ')');
}

inline double median_of(std::vector<double> samples) { return quantile(samples, 0.5); }

} // namespace detail
} // namespace tenon::inline TENON_ABI
