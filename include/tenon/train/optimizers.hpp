// Optimisers and gradient clipping, as arithmetic in the graph. The formulas are PyTorch's.
#pragma once

#include <tenon/train/layers.hpp>
#include <tenon/train/options.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

inline constexpr std::string_view learning_rate_name = "optimizer.learning_rate";
inline constexpr std::string_view step_count_name = "optimizer.steps";

/// What an optimiser is given for one weight.
struct Descent {
  Var weight;
  Var gradient;
  Var rate; ///< float64
  Var step; ///< float64; 1 at the first

  /// Sixteen bits would lose the squares of gradients.
  Var working(Var value) const { return cast(value, working_type(weight.dtype())); }

  Var state(std::string_view kind) const {
    return weight.graph().param(Text(optimizer_prefix, kind, '.', weight->name),
                                working_type(weight.dtype()), weight.shape());
  }
};

inline Var next_weight(const Sgd& sgd, const Descent& descent) {
  const Var weight = descent.working(descent.weight);
  Var direction = descent.working(descent.gradient);
  if (sgd.weight_decay != 0) direction = direction + weight * sgd.weight_decay;
  if (sgd.momentum != 0) {
    const Var velocity = descent.state("velocity");
    direction = velocity * sgd.momentum + direction;
    update(velocity, direction);
  }
  return weight - direction * descent.working(descent.rate);
}

/// Moves a running average toward `value`.
inline Var averaged(Var average, Var value, double beta) {
  const Var kept = average * beta;
  const Var next = kept + value * (1 - beta);
  update(average, next);
  return next;
}

inline Var next_weight(const AdamW& adam, const Descent& descent) {
  const Var gradient = descent.working(descent.gradient);
  const Var first = averaged(descent.state("mean"), gradient, adam.beta1);
  const Var second = averaged(descent.state("square"), gradient * gradient, adam.beta2);
  const Var stride = descent.working(descent.rate / (1 - pow(adam.beta1, descent.step)));
  const Var correction = descent.working(1 / sqrt(1 - pow(adam.beta2, descent.step)));
  const Var decay = descent.working(1 - descent.rate * adam.weight_decay);
  const Var decayed = descent.working(descent.weight) * decay;
  const Var spread = sqrt(second) * correction + adam.epsilon;
  return decayed - first * stride / spread;
}

inline void require_within(std::string_view name, double value, bool is_fraction = false) {
  if (!(value >= 0 && value < (is_fraction ? 1 : std::numeric_limits<double>::infinity())))
    fail(ErrorKind::bad_input, name, " must be at least 0 and ", is_fraction ? "below 1" : "finite",
         ", not ", value);
}

inline void check_settings(const Sgd& sgd) {
  require_within("the momentum", sgd.momentum, true);
  require_within("the weight decay", sgd.weight_decay);
}

inline void check_settings(const AdamW& adam) {
  require_within("beta1", adam.beta1, true);
  require_within("beta2", adam.beta2, true);
  require_within("epsilon", adam.epsilon);
  require_within("the weight decay", adam.weight_decay);
}

/// Scales all the gradients alike, if need be, so that their joint norm is at most `largest`.
inline void clip_by_norm(Vec<Var>& gradients, double largest) {
  Var squares = gradients[0].graph().scalar(DType::f64, 0);
  for (const Var gradient : gradients) {
    const Var wide = cast(gradient, working_type(gradient.dtype()));
    squares = squares + cast(sum(wide * wide), DType::f64);
  }
  const Var factor = min(largest / (sqrt(squares) + 1e-6), 1);
  for (Var& gradient : gradients) gradient = gradient * cast(factor, gradient.dtype());
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
