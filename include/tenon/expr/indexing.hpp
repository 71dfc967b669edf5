// Typed operators whose positions come from data. An index out of range is an `Error`.
#pragma once

#include <tenon/expr/family.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/non_zero.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

template <Index Axis> struct GatherElements {
  static constexpr Var build(Var x, Var indices) {
    return tenon::gather_elements(x, indices, Axis);
  }
};
template <Index BatchAxes> struct GatherNd {
  static constexpr Var build(Var x, Var indices) { return tenon::gather_nd(x, indices, BatchAxes); }
};
template <Index Axis, Combine How> struct ScatterElements {
  static constexpr Var build(auto... operands) {
    return tenon::scatter_elements(operands..., Axis, How);
  }
};
template <Combine How> struct ScatterNd {
  static constexpr Var build(auto... operands) { return tenon::scatter_nd(operands..., How); }
};
template <Index Axis> struct Compress {
  static constexpr Var build(Var x, Var keep) { return tenon::compress(x, keep, Axis); }
};
template <Index Axis> struct Cumsum {
  static constexpr Var build(Var x) { return tenon::cumsum(x, Axis); }
};

} // namespace detail

/// PyTorch's `gather`.
template <Index Axis = 0, detail::Typed X, detail::Typed Indices>
constexpr detail::Applied<detail::GatherElements<Axis>, X, Indices>
gather_elements(X&& x, Indices&& indices) {
  return detail::apply_to<detail::GatherElements<Axis>>(static_cast<X&&>(x),
                                                        static_cast<Indices&&>(indices));
}

template <Index BatchAxes = 0, detail::Typed X, detail::Typed Indices>
constexpr detail::Applied<detail::GatherNd<BatchAxes>, X, Indices> gather_nd(X&& x,
                                                                             Indices&& indices) {
  return detail::apply_to<detail::GatherNd<BatchAxes>>(static_cast<X&&>(x),
                                                       static_cast<Indices&&>(indices));
}

/// PyTorch's `scatter`; with `Combine::add`, its `scatter_add`.
template <Index Axis = 0, Combine How = Combine::replace, detail::Typed X, detail::Typed Indices,
          detail::Typed Updates>
constexpr detail::Applied<detail::ScatterElements<Axis, How>, X, Indices, Updates>
scatter_elements(X&& x, Indices&& indices, Updates&& updates) {
  return detail::apply_to<detail::ScatterElements<Axis, How>>(
      static_cast<X&&>(x), static_cast<Indices&&>(indices), static_cast<Updates&&>(updates));
}

template <Combine How = Combine::replace, detail::Typed X, detail::Typed Indices,
          detail::Typed Updates>
constexpr detail::Applied<detail::ScatterNd<How>, X, Indices, Updates>
scatter_nd(X&& x, Indices&& indices, Updates&& updates) {
  return detail::apply_to<detail::ScatterNd<How>>(
      static_cast<X&&>(x), static_cast<Indices&&>(indices), static_cast<Updates&&>(updates));
}

/// The slices for which `keep` is true. Their number depends on the data, so a `Model` takes this
/// only under a sum, which a rewrite turns into a masked sum.
template <Index Axis = 0, detail::Typed X, detail::Typed Keep>
constexpr detail::Applied<detail::Compress<Axis>, X, Keep> compress(X&& x, Keep&& keep) {
  return detail::apply_to<detail::Compress<Axis>>(static_cast<X&&>(x), static_cast<Keep&&>(keep));
}

template <Index Axis = 0, detail::Typed X>
constexpr detail::Applied<detail::Cumsum<Axis>, X> cumsum(X&& x) {
  return detail::apply_to<detail::Cumsum<Axis>>(static_cast<X&&>(x));
}

} // namespace tenon::inline TENON_ABI
