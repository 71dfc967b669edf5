// Activations that are compositions of the elementwise functions.
#pragma once

#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct LeakyRelu {
  static constexpr Var build(Var x, Var slope) {
    const Var is_positive = x > 0;
    return where(is_positive, x, x * slope);
  }
};

struct Elu {
  static constexpr Var build(Var x, Var alpha) {
    return rounded_once(x, [&](Var real) {
      const Var is_positive = real > 0;
      const Var below = unit_elu(where(is_positive, 0, real));
      return where(is_positive, real, below * at_least_single(alpha));
    });
  }
};

struct HardSigmoid {
  static constexpr Var build(Var x) {
    return rounded_once(x, [](Var real) { return clip(real / 6 + 0.5, 0, 1); });
  }
};

} // namespace detail

/// x where it is positive, and else `x * slope`: `leaky_relu(x, 0.2)`. With a tensor for `slope`,
/// this is PReLU.
template <detail::Operand X, class Slope = double>
constexpr detail::Applied<detail::LeakyRelu, X, Slope> leaky_relu(X&& x, Slope&& slope = 0.01) {
  return detail::apply_to<detail::LeakyRelu>(static_cast<X&&>(x), static_cast<Slope&&>(slope));
}
TENON_BY_VALUE_1(leaky_relu)
TENON_BY_VALUE_2(leaky_relu)

/// x where it is positive, and else `alpha * (exp(x) - 1)`: `elu(x)`.
template <detail::Operand X, class Alpha = double>
constexpr detail::Applied<detail::Elu, X, Alpha> elu(X&& x, Alpha&& alpha = 1.0) {
  return detail::apply_to<detail::Elu>(static_cast<X&&>(x), static_cast<Alpha&&>(alpha));
}
TENON_BY_VALUE_1(elu)
TENON_BY_VALUE_2(elu)

/// PyTorch's: `hard_sigmoid(x)` is `clip(x / 6 + 0.5, 0, 1)`.
template <detail::Operand X> constexpr detail::Applied<detail::HardSigmoid, X> hard_sigmoid(X&& x) {
  return detail::apply_to<detail::HardSigmoid>(static_cast<X&&>(x));
}
TENON_BY_VALUE_1(hard_sigmoid)

} // namespace tenon::inline TENON_ABI
