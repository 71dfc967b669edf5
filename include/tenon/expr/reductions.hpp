// Typed reductions. `sum(x)` reduces every axis, `sum<0, 2>(x)` those listed, and
// `sum<1>(x, keep_axes)` leaves them with extent 1.
#pragma once

#include <tenon/expr/family.hpp>
#include <tenon/ops/reduce.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

template <const Op& Definition, Reduced How, Index... Axes> struct Reduce {
  static constexpr Var build(Var x) {
    if constexpr (sizeof...(Axes) == 0) return reduce(Definition, x, iota(0, x.rank()), How);
    else return reduce(Definition, x, span_of<Axes...>, How);
  }
};

template <const Op& Definition, Reduced How, Index Axis> struct ArgReduce {
  static constexpr Var build(Var x) { return arg_reduce(Definition, x, Axis, How); }
};

} // namespace detail

#define TENON_REDUCTION(NAME, OP)                                                                  \
  template <Index... Axes, detail::Typed X, Reduced How = Reduced::drop>                           \
  constexpr detail::Applied<detail::Reduce<ops::OP, How, Axes...>, X> NAME(                        \
      X&& x, detail::ReducedTag<How> = {}) {                                                       \
    return detail::apply_to<detail::Reduce<ops::OP, How, Axes...>>(static_cast<X&&>(x));           \
  }
TENON_REDUCTION(sum, reduce_sum)
TENON_REDUCTION(mean, reduce_mean)
TENON_REDUCTION(prod, reduce_prod)
TENON_REDUCTION(amin, reduce_min)
TENON_REDUCTION(amax, reduce_max)
#undef TENON_REDUCTION

template <Index Axis = -1, Reduced How = Reduced::drop, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::ArgReduce<ops::argmax, How, Axis>, X>
argmax(X&& x, detail::ReducedTag<How> /*tag*/ = {}) {
  return detail::apply_to<detail::ArgReduce<ops::argmax, How, Axis>>(static_cast<X&&>(x));
}

template <Index Axis = -1, Reduced How = Reduced::drop, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::ArgReduce<ops::argmin, How, Axis>, X>
argmin(X&& x, detail::ReducedTag<How> /*tag*/ = {}) {
  return detail::apply_to<detail::ArgReduce<ops::argmin, How, Axis>>(static_cast<X&&>(x));
}

} // namespace tenon::inline TENON_ABI
