// Einsum with its equation checked by the compiler.
#pragma once

#include <tenon/expr/refusal.hpp>
#include <tenon/ops/einsum.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

template <Say Equation> struct EinsumBuild {
  template <class V> static constexpr Var build(V first, auto... others) {
    return tenon::einsum<V>({Equation.text, sizeof(Equation.text) - 1}, {first, others...});
  }
};

} // namespace detail

/// `einsum<"bij,kj->bik">(a, b)` of [8, 2, 3] and [4, 3] is [8, 2, 4].
TENON_TYPED_AS(einsum, (detail::Say Equation), detail::EinsumBuild<Equation>)

} // namespace tenon::inline TENON_ABI
