// An extended Kalman filter for a vehicle that measures the range and the bearing of two landmarks.
// Its state is x, y and heading, and then the rate of each. No derivative is written by hand.
#pragma once

#include <tenon/grad.hpp>
#include <tenon/tenon.hpp>

namespace kalman {

using namespace tenon;

inline constexpr double time_step = 0.1;
inline constexpr double motion_variance = 1e-4;
inline constexpr double sensor_variance = 0.01;

/// The state one step later, if the vehicle keeps its speed and turns at its present rate.
constexpr auto advance(auto state) {
  const auto [pose, rates] = split<0, 2>(state);
  const auto [vx, vy, turn] = split<0, 3>(rates);
  return state + time_step * concat<0>(rates, -turn * vy, turn * vx, turn * 0);
}

/// The two ranges, and then the two bearings.
constexpr auto observe(auto state) {
  const auto [x, y, heading, rates] = split<0, 1, 1, 1, 3>(state);
  const auto east = constant<double, 2>(state.graph(), {5, 2}) - x;
  const auto north = constant<double, 2>(state.graph(), {3, -4}) - y;
  return concat<0>(sqrt(east * east + north * north), atan2(north, east) - heading);
}

constexpr auto predicted(auto state, auto covariance) {
  const auto next = advance(state);
  const auto f = jacobian(next, state);
  const auto noise = motion_variance * eye<double, 6>(state.graph());
  return std::tuple(next, matmul(matmul(f, covariance), transpose(f)) + noise);
}

/// The state and its covariance given a measurement. Both are NaN if they cannot be had.
constexpr auto corrected(auto state, auto covariance, auto measured) {
  const auto expected = observe(state);
  const auto h = jacobian(expected, state);
  const auto hp = matmul(h, covariance);
  const auto noise = sensor_variance * eye<double, 4>(state.graph());
  const auto gain = transpose(solve(matmul(hp, transpose(h)) + noise, hp));
  return std::tuple(state + matmul(gain, measured - expected), covariance - matmul(gain, hp));
}

/// (state, covariance, measurement) to the next state and covariance.
inline constexpr auto step = graph([](Graph& g) {
  const auto state = input<double, 6>(g, "state");
  const auto covariance = input<double, 6, 6>(g, "covariance");
  const auto measured = input<double, 4>(g, "measured");
  const auto [next, spread] = predicted(state, covariance);
  return corrected(next, spread, measured);
});

} // namespace kalman
