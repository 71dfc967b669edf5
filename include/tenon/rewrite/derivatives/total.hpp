// Adds up the gradients that a value receives from its users.
#pragma once

#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The gradients of neighbouring slices are joined rather than padded and added, or a sequence
/// that is read step by step would cost the square of its length.
class Total {
public:
  constexpr void add(Var gradient) {
    const Index axis = padded_axis(gradient);
    if (axis < 0 || (!pieces_.empty() && axis != axis_)) return add_now(gradient);
    axis_ = axis;
    const Piece piece{gradient.operand(1)->traced[axis], gradient.operand(0)};
    extent_ = gradient.extent(axis);
    // Kept from the last to the first, which is the order that they usually come in.
    Index position = pieces_.size();
    while (position > 0 && pieces_[position - 1].start < piece.start) --position;
    pieces_.insert(position, piece);
  }

  /// Without a value if nothing was added.
  constexpr Var value() {
    while (!pieces_.empty()) add_now(take_neighbours());
    return sum_;
  }

private:
  struct Piece {
    Index start = 0;
    Var value;
  };

  /// The one axis, of constant extent, that `value` is padded along with zeros; otherwise -1.
  static constexpr Index padded_axis(Var value) {
    if (!value->is(ops::pad) || value->attributes.as<ops::Pad>().mode != PadMode::constant ||
        !value.operand(1)->has_integers() || !is_uniform(value.graph()[value->operands[2]]) ||
        value.operand(2)->element<double>(0) != 0)
      return -1;
    const IntSpan amounts = value.operand(1)->traced;
    Index axis = -1;
    for (Index i = 0; i < amounts.size(); ++i) {
      if (amounts[i] == 0) continue;
      if (amounts[i] < 0 || (axis >= 0 && axis != i % value.rank())) return -1;
      axis = i % value.rank();
    }
    return axis >= 0 && !is_symbolic(value.extent(axis)) ? axis : -1;
  }

  constexpr void add_now(Var gradient) { sum_ = sum_.has_value() ? sum_ + gradient : gradient; }

  constexpr Var take_neighbours() {
    const Index start = pieces_.back().start;
    Index end = start;
    Vec<Var> parts;
    for (; !pieces_.empty() && pieces_.back().start == end; pieces_.pop_back()) {
      parts.push_back(pieces_.back().value);
      end += parts.back().extent(axis_);
    }
    const Var joined = parts.size() == 1 ? parts[0] : concat(parts, axis_);
    if (end - start == extent_) return joined;
    const Var before = joined.graph().integers({start});
    return pad_axis(joined, axis_, before, joined.graph().integers({extent_ - end}));
  }

  Var sum_;
  Vec<Piece> pieces_;
  Index axis_ = 0;
  Index extent_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::derivatives
