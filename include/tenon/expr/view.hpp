// A window on memory that something else owns, with its shape and strides in its type.
#pragma once

#include <tenon/core/array.hpp>
#include <tenon/expr/elements.hpp>

namespace tenon::inline TENON_ABI {

/// Like a span, a view does not keep its memory alive, and copying it copies no elements. Assigning
/// to it writes the elements. `slice`, `transpose`, `broadcast` and `reshape` of a view are views.
///
///     View<float, Shape<4, 3>, Strides<1, 4>> by_columns(frame.data());
template <class T, class Extents, class Steps>
class View : public detail::Shaped<std::remove_const_t<T>, Extents> {
public:
  using strides_type = Steps;
  static constexpr IntSpan strides = detail::items_of<Steps>;
  static_assert(strides.size() == View::rank, "a view needs one stride for each axis");
  static_assert(detail::is_valid_shape(View::shape), "a shape is negative or too large");

  /// `first` is the element whose indices are all zero.
  constexpr explicit View(T* first) : data_(first) {}
  constexpr View(const View&) = default;
  constexpr ~View() = default;

  constexpr operator View<const T, Extents, Steps>() const
    requires(!std::is_const_v<T>)
  {
    return View<const T, Extents, Steps>(data_);
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  const View& operator=(const View& from) const { return operator= <const View&>(from); }
  template <detail::Source From> const View& operator=(From&& from) const {
    assign(detail::AssignmentCheck<T, Extents, Steps, std::remove_cvref_t<From>>{}, *this, from);
    return *this;
  }
  // NOLINTNEXTLINE(*-unnecessary-value-param): ops/by_value.hpp says why
  template <class... Parts> const View& operator=(detail::Expression<Parts...> from) const {
    return operator= <const decltype(from)&>(from);
  }
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)

  /// An index out of range is an `Error`.
  template <std::integral... Indices>
    requires(sizeof...(Indices) == View::rank)
  constexpr T& operator()(Indices... indices) const {
    return data_[detail::element_offset(Extents{}, Steps{}, indices...)];
  }

  constexpr T* data() const { return data_; }
  constexpr View view() const { return *this; }

private:
  T* data_;
};

/// A dense row-major view of the caller's memory: `view<3, 4>(frame.data())`.
template <Index... Extents, class Pointer>
  requires std::is_pointer_v<std::remove_cvref_t<Pointer>>
constexpr auto view(Pointer&& first) {
  return View<std::remove_pointer_t<std::remove_cvref_t<Pointer>>, Shape<Extents...>>(first);
}

/// The same for a span, whose size is checked.
template <Index... Extents, class T, std::size_t Size>
constexpr auto view(std::span<T, Size> elements) {
  if (static_cast<Index>(elements.size()) != detail::product(detail::span_of<Extents...>))
    detail::fail(ErrorKind::bad_input, "view: ", elements.size(),
                 " elements do not fill the shape ", detail::describe(detail::span_of<Extents...>));
  return view<Extents...>(elements.data());
}

/// The same for a contiguous container or a built-in array.
template <Index... Extents, class Container>
  requires requires(Container& elements) { std::span(elements); }
constexpr auto view(Container& container) {
  // A tensor must know that it has views.
  if constexpr (detail::Writable<Container&>) (void)container.view();
  return view<Extents...>(std::span(container));
}

/// The same for an `Array`, whose element type and shape are checked: `view<float, 3, 4>(array)`.
template <Element T, Index... Extents> View<T, Shape<Extents...>> view(const Array& array) {
  if (!array.has_value() || array.dtype() != dtype_of<T> ||
      array.shape() != detail::span_of<Extents...>)
    detail::fail(ErrorKind::bad_input, "view: the array is ",
                 detail::describe(array.dtype(), array.shape()), ", not ",
                 detail::describe(dtype_of<T>, detail::span_of<Extents...>));
  return View<T, Shape<Extents...>>(static_cast<T*>(array.data()));
}

} // namespace tenon::inline TENON_ABI
