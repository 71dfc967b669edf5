// An element type and a shape, as a type and as values.
#pragma once

#include <utility>

#include <tenon/core/strides.hpp>
#include <tenon/expr/refusal.hpp>
#include <tenon/ops/typed.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class List> inline constexpr IntSpan items_of;
template <template <Index...> class List, Index... Values>
inline constexpr IntSpan items_of<List<Values...>> = span_of<Values...>;

/// A list of extents or strides that can be a constant.
struct SmallInts {
  Index values[max_rank] = {};
  Index size = 0;

  constexpr SmallInts() = default;
  constexpr SmallInts(IntSpan items) {
    for (const Index item : items) values[size++] = item;
  }
  constexpr IntSpan span() const { return {values, size}; }
};

template <template <Index...> class List, class Source, Index... I>
List<Source::value.values[I]...> make_list(std::integer_sequence<Index, I...>);

/// `Source::value`, a `SmallInts`, as a `Shape` or `Strides`.
template <template <Index...> class List, class Source>
using ListFrom =
    decltype(make_list<List, Source>(std::make_integer_sequence<Index, Source::value.size>{}));

template <class Extents> struct DenseStridesOf {
  static constexpr SmallInts value = [] {
    const Ints strides = dense_strides(items_of<Extents>);
    return SmallInts(strides);
  }();
};
template <class Extents> using DenseStrides = ListFrom<Strides, DenseStridesOf<Extents>>;

/// All that a shape rule needs to know of an operand. Compile errors show operands as these.
template <class T, class Extents> struct Of {
  using Element = T;
  using ShapeType = Extents;
  static constexpr DType dtype = dtype_of<T>;
  static constexpr IntSpan shape = items_of<Extents>;
};

/// The members that tensors, views, expressions and graph values all have.
template <class T, class Extents> struct Shaped {
  using Family = TypedFamily;
  using Signature = Of<ElementOf<dtype_of<T>>, Extents>;
  using value_type = T;
  using shape_type = Extents;

  static constexpr IntSpan shape = items_of<Extents>;
  static constexpr Index rank = shape.size();
  static constexpr Index size = product(shape);

  /// A negative axis counts from the end.
  static constexpr Index extent(Index axis) { return shape[axis < 0 ? axis + rank : axis]; }
};

template <class X> using SignatureOf = typename std::remove_cvref_t<X>::Signature;

} // namespace tenon::inline TENON_ABI::detail
