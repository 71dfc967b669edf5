// What an operator's padding rule reads and writes.
#pragma once

#include <tenon/ir/node.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A `BoundedModel` pads each dynamic dimension to its bound, with elements of any value. A padding
/// rule says how the operands must be masked so that none of those reaches a real element of the
/// result, and returns false if no mask would do. Masks on static axes cost nothing.
class Padding {
public:
  struct Mask {
    enum class Kind : std::uint8_t { fill, harmless, indices };
    Kind kind = Kind::fill;
    Index operand = 0;
    Index axis = 0;
    double value = 0;
  };
  /// What masking the operands cannot do.
  enum class Treatment : std::uint8_t {
    none,
    mean,    ///< sum over the filled axes, and divide by their actual lengths
    scatter, ///< send the updates that are padding to a spare slot
  };

  constexpr Padding(const Node* nodes, const Node& padded) : node(padded), nodes_(nodes) {}

  const Node& node;
  Vec<Mask> masks;
  Treatment treatment = Treatment::none;

  constexpr const Node& operator[](Index operand) const { return nodes_[node.operands[operand]]; }

  /// The result combines elements along this axis, whose padding must hold `value`.
  constexpr void fill(Index operand, Index axis, double value) {
    masks.push_back({Mask::Kind::fill, operand, axis, value});
  }
  /// Some values of this operand raise an error, so all its padding must hold `value`.
  constexpr void make_harmless(Index operand, double value) {
    masks.push_back({Mask::Kind::harmless, operand, 0, value});
  }
  /// This operand holds positions along `axis` of the first, which may count from the actual end.
  constexpr void holds_indices(Index operand, Index axis) {
    masks.push_back({Mask::Kind::indices, operand, axis, 0});
  }

private:
  const Node* nodes_;
};

/// The rule of an operator that never combines elements along any axis.
constexpr bool ignores_padding(Padding& /*in*/) { return true; }

} // namespace tenon::inline TENON_ABI::detail
