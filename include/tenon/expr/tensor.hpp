// A dense row-major tensor that owns its elements.
#pragma once

#include <tenon/core/print_array.hpp>
#include <tenon/expr/expression.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

template <class T, Index... Extents> struct NestedArray {
  using Type = T;
};
template <class T, Index First, Index... Rest> struct NestedArray<T, First, Rest...> {
  using Type = typename NestedArray<T, Rest...>::Type[First == 0 ? 1 : First];
};

/// The built-in array type of what two indices pick out.
template <class T, Index... Extents>
using RowItem =
    std::remove_extent_t<std::remove_extent_t<typename NestedArray<T, Extents...>::Type>>;

template <class T, class Extents> struct TensorFor;
template <class T, Index... Extents> struct TensorFor<T, Shape<Extents...>> {
  using Type = Tensor<T, Extents...>;
};
template <class X>
using TensorLike = typename TensorFor<typename X::value_type, typename X::shape_type>::Type;

} // namespace detail

/// Elements of a type and a shape that the compiler knows, dense and in row-major order. Copies are
/// deep. Up to 512 bytes of elements live in the object, and more on the heap.
///
///     Tensor<float, 2, 2> a{{1, 2}, {3, 4}};
///     a = relu(matmul(a, a) - 10);
template <Element T, Index... Extents> class Tensor : public detail::Shaped<T, Shape<Extents...>> {
  using Base = detail::Shaped<T, Shape<Extents...>>;
  using Dense = detail::DenseStrides<Shape<Extents...>>;
  template <class From> using Check = detail::AssignmentCheck<T, Shape<Extents...>, Dense, From>;

public:
  /// All zeros.
  Tensor() { elements_.clear(); }

  /// Every element, in row-major order.
  template <detail::Number... Numbers>
    requires(sizeof...(Numbers) == Base::size && Base::size > 0)
  Tensor(Numbers... numbers) {
    T* next = data();
    ((*next++ = detail::convert_number<T>(numbers)), ...);
  }

  /// Row by row: `{{1, 2}, {3, 4}}`.
  template <std::size_t... Lengths>
    requires(Base::rank >= 2 && sizeof...(Lengths) == Base::extent(0) &&
             ((Lengths == Base::extent(1)) && ...))
  Tensor(const detail::RowItem<T, Extents...> (&... rows)[Lengths]) {
    T* next = data();
    ((std::memcpy(next, rows, sizeof rows), next += sizeof rows / sizeof(T)), ...);
  }

  /// Evaluates an expression, or copies a view.
  template <detail::Source From>
    requires(!detail::Number<From>)
  TENON_INLINE Tensor(const From& from) {
    assign(Check<From>{}, View<T, Shape<Extents...>>(data()), from);
  }
  // NOLINTNEXTLINE(*-unnecessary-value-param): ops/by_value.hpp says why
  template <class... Parts> TENON_INLINE Tensor(detail::Expression<Parts...> from) {
    constexpr bool is_apart = true;
    assign(Check<decltype(from)>{}, View<T, Shape<Extents...>>(data()), from, is_apart);
  }

  Tensor(const Tensor& other) : elements_(other.elements_.clone()) {}
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  // Assignment writes into the elements that are there, so views of the tensor stay valid.
  Tensor& operator=(const Tensor& other) {
    elements_.ensure_allocated();
    if (this != &other) std::memcpy(data(), other.data(), Base::size * sizeof(T));
    return *this;
  }
  template <detail::Source From> TENON_INLINE Tensor& operator=(const From& from) {
    elements_.ensure_allocated();
    assign(Check<From>{}, View<T, Shape<Extents...>>(data()), from);
    return *this;
  }
  template <class... Parts> TENON_INLINE Tensor& operator=(detail::Expression<Parts...> from) {
    using From = decltype(from);
    T* first = elements_.data_if_unshared();
    const bool is_apart = first != nullptr && !detail::Tree<From>::has_views;
    if (first == nullptr) {
      elements_.ensure_allocated();
      first = elements_.data_for_assignment([&](const void* elements) TENON_INLINE_LAMBDA {
        return count_snapshots_of(elements, from);
      });
    }
    assign(Check<From>{}, View<T, Shape<Extents...>>(first), from, is_apart);
    return *this;
  }

  /// The elements never move, so this pointer is valid while the tensor is.
  T* data() { return elements_.data(); }
  const T* data() const { return elements_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + Base::size; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + Base::size; }

  View<T, Shape<Extents...>> view() & {
    return View<T, Shape<Extents...>>(elements_.data_for_view());
  }
  View<const T, Shape<Extents...>> view() const& {
    return View<const T, Shape<Extents...>>(data());
  }
  /// It would outlive the elements.
  void view() && = delete;

  /// The same elements, for a `Session` or a file; valid while the tensor is.
  Array array() const { return Array::borrow(dtype_of<T>, Base::shape, data()); }
  Array array() { return Array::borrow(dtype_of<T>, Base::shape, elements_.data_for_view()); }

  /// An index out of range is an `Error`.
  template <std::integral... Indices>
    requires(sizeof...(Indices) == Base::rank)
  T& operator()(Indices... indices) {
    return View<T, Shape<Extents...>>(data())(indices...);
  }
  template <std::integral... Indices>
    requires(sizeof...(Indices) == Base::rank)
  const T& operator()(Indices... indices) const {
    return view()(indices...);
  }

private:
  friend detail::TypedFamily;

  detail::Elements<T, Base::size> elements_;
};

template <template <class, class, class...> class From, class T, Index... Extents, class... Rest>
Tensor(const From<T, Shape<Extents...>, Rest...>&) -> Tensor<std::remove_const_t<T>, Extents...>;
Tensor(const detail::Invalid&) -> Tensor<float>;

/// Evaluates an expression into a new tensor: `auto doubled = eval(a * 2)`.
template <detail::Typed X> auto eval(X x) { return Tensor(detail::passed_on(x)); }

/// The one element of a tensor or an expression: `float total = item(sum(a))`.
template <detail::Typed X>
  requires(detail::is_invalid<X> || X::size == 1)
auto item(X x) {
  return *Tensor(detail::passed_on(x)).data();
}

template <class Letter, class Traits, detail::Source X>
  requires(!detail::Number<X>)
std::basic_ostream<Letter, Traits>& operator<<(std::basic_ostream<Letter, Traits>& stream, X x) {
  return stream << Tensor(detail::passed_on(x)).array();
}

} // namespace tenon::inline TENON_ABI
