// Taking every second element of two vectors.
#pragma once

#include <tenon/simd/shuffle.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Shuffles are cheap within 128 bits, so `pick` leaves its lanes out of order. Elementwise work
/// can be done on them before `in_order`, which moves only pairs of floats.
template <class T> class Halving {
public:
  static constexpr int lanes = simd::lanes<T>;
  using Batch = simd::Batch<T>;

  /// The even element that a lane holds.
  static constexpr int source(int lane) {
    return lane % near / half * lanes + lane / near * near + lane % half * 2;
  }

  template <int Parity> TENON_INLINE static Batch pick(const T* from) {
    return picked<Parity>(simd::load(from), simd::load(from + lanes), simd::LaneList<lanes>{});
  }

  TENON_INLINE static Batch in_order(Batch mixed) {
    return ordered(simd::in_register(mixed), simd::LaneList<lanes / half>{});
  }

private:
  static constexpr int near = 16 / sizeof(T);
  static constexpr int half = near / 2;

  template <int Parity, int... I>
  TENON_INLINE static Batch picked(Batch a, Batch b, std::integer_sequence<int, I...> /*all*/) {
    return simd::from_raw<T>(
        __builtin_shufflevector(simd::to_raw(a), simd::to_raw(b), (source(I) + Parity)...));
  }

  template <int... I>
  TENON_INLINE static Batch ordered(Batch mixed, std::integer_sequence<int, I...> /*all*/) {
    constexpr int spans = lanes / near;
    const auto pieces = __builtin_bit_cast(simd::Raw<double>, simd::to_raw(mixed));
    return simd::from_raw<T>(__builtin_bit_cast(
        simd::Raw<T>, __builtin_shufflevector(pieces, pieces, (I % spans * 2 + I / spans)...)));
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
