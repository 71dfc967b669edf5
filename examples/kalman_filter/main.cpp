// Tracks a vehicle that drives in a circle, from noisy measurements and a wrong first guess.
#include <cmath>
#include <cstdio>
#include <random>

#include "filter.hpp"

using namespace tenon;

/// The true state one step later, and what a perfect sensor would measure then.
constexpr auto world = graph([](Graph& g) {
  const auto next = kalman::advance(input<double, 6>(g, "state"));
  return std::tuple(next, kalman::observe(next));
});

int main() {
  Model<world> simulate;
  Model<kalman::step> filter;
  Tensor<double, 6> truth{-1, -1, 0, 0.2, 0, 0.1};
  Tensor<double, 6> estimate;
  Tensor covariance = eye<double, 6>();
  Tensor<double, 4> measured;

  std::mt19937 random(1);
  std::normal_distribution noise(0.0, std::sqrt(kalman::sensor_variance));
  for (int step = 0; step < 200; ++step) {
    simulate(truth, truth, measured);
    for (double& value : measured) value += noise(random);
    filter(estimate, covariance, measured, estimate, covariance); // allocates nothing
    if (std::isnan(estimate(0))) {
      std::puts("the filter lost its track");
      return 1;
    }
  }
  const double error = item(norm(slice<0, 0, 2>(estimate - truth)));
  const double spread = item(sqrt(sum(slice<0, 0, 2>(diagonal(covariance)))));
  std::printf("the position is off by %.2f, and the filter expects %.2f\n", error, spread);
  return error < 3 * spread ? 0 : 1;
}
