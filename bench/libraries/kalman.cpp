// The correction of examples/kalman_filter, beside the same in Eigen with a Jacobian derived by
// hand.
#include <cstdio>

#include <Eigen/Dense>

#include "examples/kalman_filter/filter.hpp"
#include "turns.hpp"

namespace {

using namespace tenon;

constexpr auto correction = graph([](Graph& g) {
  const auto state = input<double, 6>(g, "state");
  const auto covariance = input<double, 6, 6>(g, "covariance");
  return kalman::corrected(state, covariance, input<double, 4>(g, "measured"));
});

struct EigenFilter {
  Eigen::Vector<double, 6> state{0, 0, 0.1, 1, 0, 0};
  Eigen::Matrix<double, 6, 6> covariance = decltype(covariance)::Identity();
  Eigen::Vector4d measured{5.9, 4.5, 0.4, -1.2};
  Eigen::Vector<double, 6> next_state;
  Eigen::Matrix<double, 6, 6> next_covariance;

  void correct() {
    constexpr double landmarks[2][2] = {{5, 3}, {2, -4}};
    Eigen::Matrix<double, 4, 6> h = decltype(h)::Zero();
    Eigen::Vector4d expected;
    for (int k = 0; k < 2; ++k) {
      const double east = landmarks[k][0] - state[0];
      const double north = landmarks[k][1] - state[1];
      const double square = east * east + north * north;
      expected[k] = std::sqrt(square);
      expected[2 + k] = std::atan2(north, east) - state[2];
      h.row(k).head<2>() << -east / expected[k], -north / expected[k];
      h.row(2 + k).head<3>() << north / square, -east / square, -1;
    }
    const Eigen::Matrix<double, 4, 6> hp = h * covariance;
    const Eigen::Matrix<double, 4, 6> gain =
        (hp * h.transpose() + kalman::sensor_variance * Eigen::Matrix4d::Identity())
            .llt()
            .solve(hp);
    next_state = state + gain.transpose() * (measured - expected);
    next_covariance = covariance - gain.transpose() * hp;
  }
};

} // namespace

int main() {
  EigenFilter peer;
  Model<correction> model;
  Tensor state = view<6>(peer.state.data());
  Tensor covariance = view<6, 6>(peer.covariance.data());
  Tensor measured = view<4>(peer.measured.data());
  Tensor<double, 6> next_state;
  Tensor<double, 6, 6> next_covariance;
  turns::escape(peer, model, state, covariance, measured, next_state, next_covariance);
  turns::compare(
      "kalman", 6,
      [&]()
          TENON_INLINE_LAMBDA { model(state, covariance, measured, next_state, next_covariance); },
      [&]() TENON_INLINE_LAMBDA { peer.correct(); });
  std::printf("%d kernels; the states differ by %.1e\n", static_cast<int>(model.kernel_count),
              item(norm(next_state - view<6>(peer.next_state.data()))));
}
