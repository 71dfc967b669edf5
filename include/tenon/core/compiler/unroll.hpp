// Loops that are unrolled whatever the optimisation level.
#pragma once

#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>

/// Unrolls the loop that follows, whose count must be a constant. It compiles much sooner than
/// `unroll`, which instantiates the body once for each index.
#define TENON_UNROLLED _Pragma("GCC unroll 64")

namespace tenon::inline TENON_ABI::detail {

template <int N> using Constant = std::integral_constant<int, N>;

template <class Numbers> struct Unrolled;
template <int... I> struct Unrolled<std::integer_sequence<int, I...>> {
  template <class Body> TENON_INLINE constexpr void operator()(const Body& body) const {
    (body(Constant<I>{}), ...);
  }
};

/// `unroll<N>(body)` calls `body(Constant<0>{})` up to `body(Constant<N - 1>{})`. A function would
/// need a helper, and GCC optimises all of the body again in each function that it is inlined into.
template <int N> inline constexpr Unrolled<std::make_integer_sequence<int, N>> unroll;

/// Calls `body(i)` for i from `first` up to `last`, which are constants if it `Unrolls`.
template <bool Unrolls, class Body>
TENON_INLINE void for_each_index(Index first, Index last, const Body& body) {
  if constexpr (Unrolls) {
    TENON_UNROLLED
    for (Index i = first; i < last; ++i) body(i);
  } else {
    for (Index i = first; i < last; ++i) body(i);
  }
}

} // namespace tenon::inline TENON_ABI::detail
