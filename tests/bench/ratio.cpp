#include <random>

#include <doctest/doctest.h>

#include <tenon/bench/ratio.hpp>

using namespace tenon;
using namespace tenon::detail;

TEST_CASE("a paired interval has the ranks of the sign test's table") {
  const auto interval = [](int count) {
    std::vector<double> after;
    for (int i = count; i > 0; --i) after.push_back(i);
    const TimeRatio ratio = paired_ratio(std::vector(after.size(), 1.0), after);
    return std::pair(ratio.low, ratio.high);
  };
  CHECK(interval(5) == std::pair(0.0, std::numeric_limits<double>::infinity()));
  CHECK(interval(6) == std::pair(1.0, 6.0));
  CHECK(interval(20) == std::pair(6.0, 15.0));
  CHECK(interval(100) == std::pair(40.0, 61.0));
}

TEST_CASE("noise with outliers is seldom called a difference, and a tenth nearly always is") {
  std::mt19937 random(1);
  const auto noisy = [&](double seconds) {
    std::vector<double> times(30);
    for (double& time : times)
      time =
          seconds * (1 + static_cast<double>(random() % 1000) / 1e4) * (random() % 10 == 0 ? 5 : 1);
    return times;
  };
  constexpr int trials = 200;
  int false_alarms = 0;
  int found = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const std::vector<double> old = noisy(1);
    const std::vector<double> same = noisy(1);
    const std::vector<double> slower = noisy(1.1);
    for (const TimeRatio ratio : {paired_ratio(old, same), unpaired_ratio(old, same)})
      false_alarms += ratio.is_slower() || ratio.is_faster() ? 1 : 0;
    for (const TimeRatio ratio : {paired_ratio(old, slower), unpaired_ratio(old, slower)})
      found += ratio.is_slower() ? 1 : 0;
  }
  CHECK(false_alarms < 2 * trials / 10);
  CHECK(found > 2 * trials * 9 / 10);
}

TEST_CASE("too few samples are no difference") {
  CHECK(!unpaired_ratio({1.0, 1.0, 1.0}, {9.0, 9.0, 9.0}).is_slower());
  CHECK(unpaired_ratio({1.0, 1.0, 1.0, 1.0}, {9.0, 9.0, 9.0, 9.0}).is_slower());
  CHECK(!unpaired_ratio({}, {1.0}).is_slower());
}

TEST_CASE("each variant is first in turn") {
  Vec<Index> turns;
  take_turns(3, 0, 3, [&](Index variant) { turns.push_back(variant); });
  CHECK(turns == Vec<Index>{0, 1, 2, 1, 2, 0, 2, 0, 1});
}
