// What a derivative that is written as a function reads and writes.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {
class ReverseSweep;
}

/// One node on the way back from the outputs. A derivative calls `give` for each operand that it
/// `wants`, building the gradient from other operators so that it can be differentiated again.
///
///     if (step.wants(0)) step.give(0, step.gradient() * 2 * step.operand(0)); // of x * x
class Backward {
public:
  constexpr Index count() const { return node_->operands.size(); }
  constexpr Var operand(Index i) const { return node_.operand(i); }
  constexpr Var result(Index i = 0) const { return node_.result(i); }
  constexpr Attributes attributes() const { return node_->attributes; }

  /// The gradient of a result; zeros if nothing depends on that one.
  constexpr Var gradient(Index i = 0) const {
    return has_gradient(i) ? gradients_[i] : full_like(result(i), 0);
  }
  constexpr bool has_gradient(Index i) const { return gradients_[i].has_value(); }

  /// False for an operand that is frozen, or is not floating-point.
  constexpr bool wants(Index i) const { return wanted_[i]; }
  /// `gradient` has the operand's type and shape, or no value to say that it is zero.
  constexpr void give(Index i, Var gradient) {
    given_[i] = gradient;
    wanted_[i] = false;
  }

private:
  friend class detail::ReverseSweep;

  constexpr explicit Backward(Var node)
      : node_(node), given_(Vec<Var>::filled(node->operands.size(), {})) {}

  Var node_;
  Vec<Var> gradients_;
  Vec<bool> wanted_;
  Vec<Var> given_;
};

} // namespace tenon::inline TENON_ABI
