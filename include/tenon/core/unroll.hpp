// Loops that are unrolled whatever the optimisation level.
#pragma once

#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ISA::detail {

template <int N> using Constant = std::integral_constant<int, N>;

template <class Body, int... I>
TENON_INLINE constexpr void unroll_each(const Body& body,
                                        std::integer_sequence<int, I...> /*all*/) {
  (body(Constant<I>{}), ...);
}

/// Calls `body(Constant<0>{})` up to `body(Constant<N - 1>{})`.
template <int N, class Body> TENON_INLINE constexpr void unroll(const Body& body) {
  unroll_each(body, std::make_integer_sequence<int, N>{});
}

} // namespace tenon::inline TENON_ISA::detail
