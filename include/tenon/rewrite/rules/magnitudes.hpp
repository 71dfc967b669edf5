// Bounds on the elements of a value that is computed from weights and literals, found without
// computing it. Rules that move a factor ask for them, to see that nothing leaves the range.
#pragma once

#include <limits>

#include <tenon/ops/block_sparse.hpp>
#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

struct Magnitudes {
  enum class State : std::uint8_t { bounded, unknown, out_of_range };

  /// `out_of_range` if an element may be NaN, or too large for float32.
  State state = State::bounded;
  double least = std::numeric_limits<float>::max(); ///< of those that are not zero
  double greatest = 0;
  bool has_zero = false;
  bool has_negative = false;

  constexpr bool is_bounded() const { return state == State::bounded; }
  constexpr bool is_unknown() const { return state == State::unknown; }
  constexpr bool is_at_most(double limit) const { return is_bounded() && greatest <= limit; }
  /// Whether float32 holds each with all its digits.
  constexpr bool is_normal() const {
    return is_bounded() && least >= std::numeric_limits<float>::min();
  }

  /// Bounds that hold of the elements of both.
  constexpr Magnitudes merged(const Magnitudes& other) const {
    return {greater_of(state, other.state), lesser(least, other.least),
            greater_of(greatest, other.greatest), has_zero || other.has_zero,
            has_negative || other.has_negative};
  }

  /// A bound far outside float32's range is cut short, so that no arithmetic on bounds overflows.
  constexpr Magnitudes between(double low, double high) const {
    constexpr double largest = std::numeric_limits<float>::max();
    return {state == State::bounded && high > largest ? State::out_of_range : state,
            clamped(low, 1 / (largest * largest), largest), lesser(high, largest), has_zero,
            has_negative};
  }

  constexpr Magnitudes times(const Magnitudes& other) const {
    return merged(other).between(least * other.least, greatest * other.greatest);
  }

  constexpr Magnitudes reciprocal() const {
    if (!is_bounded()) return *this;
    return has_zero || greatest == 0 ? Magnitudes{State::out_of_range}
                                     : between(1 / greater_of(greatest, least), 1 / least);
  }

  constexpr Magnitudes negated() const { return {state, least, greatest, has_zero, true}; }

  /// Terms that cancel leave a multiple of the last digit of the smaller.
  constexpr Magnitudes plus(const Magnitudes& other) const {
    Magnitudes sum = merged(other);
    sum.has_zero = sum.has_negative || (has_zero && other.has_zero);
    const double low = sum.has_negative ? sum.least * std::numeric_limits<float>::epsilon() / 2
                       : sum.has_zero   ? sum.least
                                      : (has_zero ? 0 : least) + (other.has_zero ? 0 : other.least);
    return sum.between(low, greatest + other.greatest);
  }

  /// To within a factor of two. What may be negative seldom is, so that says nothing either way.
  constexpr Magnitudes root() const {
    if (is_bounded() && has_negative) return {State::unknown};
    double low = 1;
    while (low * low > least) low /= 2;
    double high = 1;
    while (high * high < greatest) high *= 2;
    return between(low, high);
  }
};

/// Of `count` floats of type `T`, given by their bits, which are ordered as the magnitudes are.
template <class T, class Bits, class Read>
constexpr Magnitudes magnitudes_of_bits(Index count, const Read& bits_at) {
  constexpr Bits all = std::numeric_limits<Bits>::max();
  Bits lowest = all;
  Bits below_least = all;
  Bits greatest = 0;
  Bits any = 0;
  for (Index i = 0; i < count; ++i) {
    const auto bits = static_cast<Bits>(bits_at(i));
    const Bits magnitude = bits & (all / 2);
    any |= bits;
    lowest = lesser(lowest, magnitude);
    below_least = lesser<Bits>(below_least, magnitude - 1);
    greatest = greater_of(greatest, magnitude);
  }
  if (greatest > std::bit_cast<Bits>(T{std::numeric_limits<float>::max()}))
    return {Magnitudes::State::out_of_range};
  const Magnitudes signs{.has_zero = lowest == 0, .has_negative = any > all / 2};
  if (greatest == 0) return signs;
  return signs.between(std::bit_cast<T>(Bits{below_least + 1}), std::bit_cast<T>(greatest));
}

/// The elements of a literal, or of a weight that has its value.
class StoredElements {
public:
  constexpr explicit StoredElements(Var leaf) : leaf_(leaf) {}

  constexpr bool exist() const {
    return leaf_->is(ops::literal) || (leaf_->is(ops::param) && array().has_value());
  }

  constexpr double operator[](Index i) const {
    return leaf_->is(ops::literal) ? leaf_->element<double>(i) : array().get<double>(i);
  }

  constexpr Magnitudes magnitudes() const {
    if (leaf_->is(ops::param) && leaf_.dtype() == DType::f32) return of_floats(array());
    return magnitudes_of_bits<double, std::uint64_t>(
        leaf_->size(), [this](Index i) { return std::bit_cast<std::uint64_t>((*this)[i]); });
  }

  /// A network has millions of these, and this loop is vectorised.
  static Magnitudes of_floats(const Array& floats) {
    const auto* const first = static_cast<const float*>(floats.data());
    return magnitudes_of_bits<float, std::uint32_t>(
        floats.size(), [first](Index i) { return std::bit_cast<std::uint32_t>(first[i]); });
  }

private:
  constexpr const Array& array() const { return leaf_.graph().value_of(leaf_.graph()[leaf_.id()]); }

  Var leaf_;
};

class MagnitudeFinder {
public:
  constexpr explicit MagnitudeFinder(bool reads_weights) : reads_weights_(reads_weights) {}

  constexpr Magnitudes operator()(Var value) {
    constexpr Magnitudes unknown_magnitudes{Magnitudes::State::unknown};
    if (--nodes_left_ < 0) return unknown_magnitudes;
    if (const StoredElements stored(value); stored.exist())
      return reads_weights_ || value->is(ops::literal) ? stored.magnitudes() : unknown_magnitudes;
    if (value->operands.empty()) return unknown_magnitudes;
    const auto operand = [&](Index i) { return (*this)(value.operand(i)); };
    if (is_rearrangement(*value->op) || value->is(ops::expand) || value->is(ops::slice) ||
        value->is(ops::gather))
      return operand(0);
    if (value->is(ops::block_sparse)) return operand(0).merged({.has_zero = true});
    if (value->is(ops::concat)) {
      Magnitudes all;
      for (Index i = 0; i < value->operands.size(); ++i) all = all.merged(operand(i));
      return all;
    }
    if (value.dtype() != DType::f32 && value.dtype() != DType::f64) return unknown_magnitudes;
    switch (value->op->function) {
    case Function::cast: return operand(0);
    case Function::neg: return operand(0).negated();
    case Function::sqrt: return operand(0).root();
    case Function::add: return operand(0).plus(operand(1));
    case Function::sub: return operand(0).plus(operand(1).negated());
    case Function::mul: return operand(0).times(operand(1));
    case Function::div: return operand(0).times(operand(1).reciprocal());
    default: return unknown_magnitudes;
    }
  }

private:
  bool reads_weights_;
  int nodes_left_ = 64;
};

/// What a rule may rely on: weights count only if they are not to be replaced.
constexpr Magnitudes magnitudes_of(const Match& m, Var value) {
  return MagnitudeFinder(m.options().may_read_weights)(value);
}

/// With the weights as they are now, which is reason enough for a rule to decline.
constexpr Magnitudes present_magnitudes_of(Var value) { return MagnitudeFinder(true)(value); }

/// Of the factor that `op`, a multiplication or a division, applies with that operand.
constexpr Magnitudes as_factor(const Op& op, const Magnitudes& operand) {
  return op == ops::div ? operand.reciprocal() : operand;
}

/// Whether products of zeros and `factor` may be left out. Weights that are not known yet are taken
/// to be finite.
constexpr bool may_skip_zeros(Match& m, Var factor, const Magnitudes& magnitudes) {
  const bool is_finite = magnitudes.is_unknown() ? m.is_fixed(factor) : magnitudes.is_bounded();
  return m.require(is_finite || m.options().may_change_special_values,
                   "a factor may not be finite, and would make NaN of a zero");
}

} // namespace tenon::inline TENON_ABI::detail::rules
