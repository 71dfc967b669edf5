// Typed operators that rearrange elements. Axes and extents are template arguments; a negative
// axis counts from the end.
#pragma once

#include <tenon/expr/family.hpp>
#include <tenon/ops/axes.hpp>
#include <tenon/ops/pad.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

template <class Extents> struct Reshape : ViewBuild {
  static constexpr Var build(Var x) {
    if (is_static(items_of<Extents>)) return tenon::reshape(x, items_of<Extents>);
    Vec<Var> extents;
    for (const Index extent : items_of<Extents>) {
      Index axis = 0;
      while (axis < x.rank() && !must_equal(x.extent(axis), extent)) ++axis;
      if (is_symbolic(extent) && axis == x.rank())
        return internals(x.graph()).refuse("reshape", "element count changes", {x});
      extents.push_back(is_symbolic(extent) ? extent_of(x, axis) : x.graph().integers({extent}));
    }
    return tenon::reshape(x, tenon::concat(extents, 0));
  }
};

template <class Extents> struct Broadcast : ViewBuild {
  static constexpr Var build(Var x) { return tenon::broadcast(x, items_of<Extents>); }
};

template <Index... Order> struct Transpose : ViewBuild {
  static constexpr Var build(Var x) {
    return sizeof...(Order) == 0 ? tenon::transpose(x) : tenon::transpose(x, span_of<Order...>);
  }
};

/// Bounds are constants here, so one past the end is a mistake rather than something to clamp.
template <Index Axis, Index Start, Index End, Index Step> struct Slice : ViewBuild {
  static constexpr Var build(Var x) {
    const Var part = tenon::slice(x, Axis, Start, End, Step);
    if (!fault_of(x.graph()).empty()) return part;
    const auto is_inside = [extent = x.extent(Axis)](Index bound) {
      return bound >= -extent && bound <= extent;
    };
    const bool is_backward =
        part.extent(Axis) == 0 && End != to_end &&
        absolute_axis(Start, x.extent(Axis)) != absolute_axis(End, x.extent(Axis));
    if (is_inside(Start) && (End == to_end || is_inside(End)) && !is_backward) return part;
    return internals(x.graph()).refuse("slice", "bounds are out of range", {x});
  }
};

template <Index... Axes> struct Squeeze : ViewBuild {
  static constexpr Var build(Var x) { return tenon::squeeze(x, span_of<Axes...>); }
};
template <Index... Axes> struct Unsqueeze : ViewBuild {
  static constexpr Var build(Var x) { return tenon::unsqueeze(x, span_of<Axes...>); }
};
template <Index Axis> struct Flatten : ViewBuild {
  static constexpr Var build(Var x) { return tenon::flatten(x, Axis); }
};

template <Index Axis> struct Concat {
  static constexpr Var build(auto... parts) { return tenon::concat({parts...}, Axis); }
};
template <Index Axis> struct Gather {
  static constexpr Var build(Var x, Var indices) { return tenon::gather(x, indices, Axis); }
};
struct FillLike {
  static constexpr Var build(Var x, Var element) {
    if (element.dtype() != x.dtype())
      return internals(x.graph()).refuse("full_like", "element types differ", {x, element});
    return tenon::expand(element, shape_of(x));
  }
};
template <DType To> struct Cast {
  static constexpr Var build(Var x) { return tenon::cast(x, To); }
};

template <PadOptions Options> struct Pad {
  static constexpr Var build(Var x) { return tenon::pad(x, Options); }
};

} // namespace detail

/// One extent may be -1. A view must be reshapeable without a copy.
template <Index... Extents, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Reshape<Shape<Extents...>>, X> reshape(X&& x) {
  return detail::apply_to<detail::Reshape<Shape<Extents...>>>(static_cast<X&&>(x));
}

template <Index... Extents, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Broadcast<Shape<Extents...>>, X> broadcast(X&& x) {
  return detail::apply_to<detail::Broadcast<Shape<Extents...>>>(static_cast<X&&>(x));
}

/// Without an order, swaps the last two axes.
template <Index... Order, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Transpose<Order...>, X> transpose(X&& x) {
  return detail::apply_to<detail::Transpose<Order...>>(static_cast<X&&>(x));
}

/// Python's `x[Start:End:Step]` along one axis.
template <Index Axis, Index Start, Index End = to_end, Index Step = 1, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Slice<Axis, Start, End, Step>, X> slice(X&& x) {
  return detail::apply_to<detail::Slice<Axis, Start, End, Step>>(static_cast<X&&>(x));
}

template <Index... Axes, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Squeeze<Axes...>, X> squeeze(X&& x) {
  return detail::apply_to<detail::Squeeze<Axes...>>(static_cast<X&&>(x));
}

template <Index... Axes, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Unsqueeze<Axes...>, X> unsqueeze(X&& x) {
  return detail::apply_to<detail::Unsqueeze<Axes...>>(static_cast<X&&>(x));
}

/// A matrix whose rows count the axes before `Axis`.
template <Index Axis = 1, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Flatten<Axis>, X> flatten(X&& x) {
  return detail::apply_to<detail::Flatten<Axis>>(static_cast<X&&>(x));
}

template <Index Axis, detail::Typed... Parts>
TENON_INLINE constexpr detail::Applied<detail::Concat<Axis>, Parts...> concat(Parts&&... parts) {
  return detail::apply_to<detail::Concat<Axis>>(static_cast<Parts&&>(parts)...);
}

/// NumPy's `take`. An index out of range is an `Error`.
template <Index Axis = 0, detail::Typed X, detail::Typed Indices>
TENON_INLINE constexpr detail::Applied<detail::Gather<Axis>, X, Indices> gather(X&& x,
                                                                                Indices&& indices) {
  return detail::apply_to<detail::Gather<Axis>>(static_cast<X&&>(x),
                                                static_cast<Indices&&>(indices));
}

template <Element To, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Cast<dtype_of<To>>, X> cast(X&& x) {
  return detail::apply_to<detail::Cast<dtype_of<To>>>(static_cast<X&&>(x));
}

/// `number` everywhere, in the type and shape of `x`.
template <detail::Typed X, detail::Number Number>
TENON_INLINE constexpr detail::Applied<detail::FillLike, X, Number&> full_like(X&& x,
                                                                               Number number) {
  return detail::apply_to<detail::FillLike>(static_cast<X&&>(x), number);
}

template <PadOptions Options, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::Pad<Options>, X> pad(X&& x) {
  return detail::apply_to<detail::Pad<Options>>(static_cast<X&&>(x));
}

} // namespace tenon::inline TENON_ABI
