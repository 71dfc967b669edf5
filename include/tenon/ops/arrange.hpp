// Stacking, splitting, reversing and rotating along an axis.
#pragma once

#include <tuple>

#include <tenon/ops/extents.hpp>

namespace tenon::inline TENON_ABI {

/// Joins tensors of one shape along a new axis: `stack<1>(a, b)` of two [3] is [3, 2].
constexpr Var stack(Span<Var> parts, Index axis = 0) {
  Vec<Var> raised;
  for (const Var part : parts) raised.push_back(unsqueeze(part, {axis}));
  return concat(raised, axis);
}

/// Cuts an axis into pieces of these lengths: `split<1, 2, 4>(x)` of [5, 6] is [5, 2] and [5, 4].
/// As in NumPy, a single number is a count of equal pieces. The typed form gives a tuple.
///
///     const auto [query, key, value] = split<-1, 3>(projected);
constexpr Vec<Var> split(Var x, Index axis, IntSpan lengths) {
  const bool is_even = lengths.size() == 1;
  const Index count = is_even ? lengths[0] : lengths.size();
  Vec<Var> pieces = Vec<Var>::filled(detail::greater_of<Index>(count, 1), x);
  if (!detail::check_axis("split", x, axis) ||
      !detail::check_that(!detail::is_symbolic(x.extent(axis)), "split", "needs a fixed extent",
                          {x}))
    return pieces;
  Index start = 0;
  bool fits = count > 0;
  for (Index i = 0; i < count && fits; ++i) {
    const Index length = is_even ? x.extent(axis) / count : lengths[i];
    fits = length >= 0 && length <= x.extent(axis) - start;
    if (fits) pieces[i] = slice(x, axis, start, start + length);
    if (fits) start += length;
  }
  detail::check_that(fits && start == x.extent(axis), "split", "pieces do not fill the axis", {x});
  return pieces;
}

/// Reverses the listed axes, or all if none is listed: `flip<0>(x)` of [1, 2, 3] is [3, 2, 1].
constexpr Var flip(Var x, Ints axes = {}) {
  if (axes.empty()) axes = detail::iota(0, x.rank());
  if (detail::check_axes("flip", x, axes, x.rank()))
    for (const Index axis : axes) x = detail::flipped(x, axis);
  return x;
}
TENON_TYPED_VIEW(flip)

/// Moves elements `shift` places along an axis, and those that fall off to its other end:
/// `roll<1>(x)` of [1, 2, 3] is [3, 1, 2].
constexpr Var roll(Var x, Index shift, Index axis = -1) {
  if (!detail::check_axis("roll", x, axis)) return x;
  const Index extent = x.extent(axis);
  if (detail::is_symbolic(extent)) {
    const Var count = detail::extent_of(x, axis);
    return gather(x, mod(range(count) - shift, max(count, 1)), axis);
  }
  if (extent == 0 || shift % extent == 0) return x;
  const Index cut = -(shift % extent);
  return concat({slice(x, axis, cut), slice(x, axis, 0, cut)}, axis);
}
TENON_TYPED(roll, (Index Shift, Index Axis = -1), Shift, Axis)

namespace detail {

template <Index Axis> struct Stack {
  static constexpr Var build(auto... parts) { return tenon::stack({parts...}, Axis); }
};

template <Index Axis, Index... Lengths> struct Split : ViewBuild {
  static constexpr Index count =
      greater_of<Index>(sizeof...(Lengths) == 1 ? (0 + ... + Lengths) : sizeof...(Lengths), 1);
  static constexpr Vec<Var> build(Var x) { return tenon::split(x, Axis, span_of<Lengths...>); }
};

} // namespace detail

TENON_TYPED_AS(stack, (Index Axis = 0), detail::Stack<Axis>)

template <Index Axis, Index... Lengths, detail::Typed X> constexpr auto split(const X& x) {
  using Build = detail::Split<Axis, Lengths...>;
  return detail::apply_for_parts<std::tuple, Build>(detail::all_parts<Build::count>, x);
}

} // namespace tenon::inline TENON_ABI
