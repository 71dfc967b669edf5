// The circular functions of floats and two of their inverses, right to a few units in the last
// place. As in math.hpp, each is written for any vector type.
#pragma once

#include <initializer_list>

#include <tenon/simd/math.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

/// Below this, an angle is so few quarter turns that `QuarterTurns` takes them off exactly.
inline constexpr float largest_reduced_angle = 0x1p14F;

inline constexpr float quarter_turn = 1.57079637F;
inline constexpr float quarter_turn_rest = -4.37113883e-08F;

/// An angle as a number of quarter turns, and the sine and the cosine of what is left.
template <class V> class QuarterTurns {
public:
  TENON_INLINE explicit QuarterTurns(V x)
      : turns_(NearestInteger(x, 1 / quarter_turn).value()), sine_(x), cosine_(x) {
    // A quarter turn in parts of ten bits, whose products with the count are exact, and the rest.
    for (const float part : {0x1.92p0F, 0x1.fbp-12F, 0x1.51p-22F, 0x1.0bp-34F, 0x1.184698p-44F})
      x = pinned(multiply_add(turns_, V(-part), x));
    // Within an eighth of a turn, Taylor's series need no more terms than a fit would.
    const V square = x * x;
    sine_ = x * polynomial(square, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
    cosine_ = polynomial(square, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  }

  /// The sine of the angle plus `more` quarter turns.
  TENON_INLINE V sine(unsigned more) const {
    const auto turns = to_whole(turns_) + more;
    const V size = select(from_whole(turns & 1U) == V(0.0F), sine_, cosine_);
    return from_bits(bits_of(size) ^ ((turns << 30U) & 0x80000000U));
  }

private:
  V turns_;
  V sine_;
  V cosine_;
};

/// Up to a half, the arcsine of `size`; and above, half of its arccosine.
template <class V> TENON_INLINE V reduced_arcsine(V size) {
  const auto is_far = V(0.5F) < size;
  const V square = select(is_far, polynomial(size, 0.5F, -0.5F), size * size);
  const V root = select(is_far, square_root(square), size);
  return root * polynomial(square, 1.0F, 0.166667536F, 0.0749524161F, 0.0454770997F, 0.0241476018F,
                           0.0422185659F);
}

template <class V> TENON_INLINE V asin(V x) {
  const V size = absolute(x);
  const V angle = reduced_arcsine(size);
  const V far = V(quarter_turn) - pinned(polynomial(angle, -quarter_turn_rest, 2.0F));
  return with_sign_of(select(V(0.5F) < size, far, angle), x);
}

template <class V> TENON_INLINE V acos(V x) {
  const V size = absolute(x);
  const V angle = reduced_arcsine(size);
  const V near = V(quarter_turn) - pinned(with_sign_of(angle, x) - V(quarter_turn_rest));
  const V far = select(x < V(0.0F), polynomial(angle, 2 * quarter_turn, -2.0F), angle + angle);
  return select(V(0.5F) < size, far, near);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
