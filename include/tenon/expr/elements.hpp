// Element access and assignment, which tensors and views share.
#pragma once

#include <tenon/expr/signature.hpp>
#include <tenon/ops/operators.hpp>

namespace tenon::inline TENON_ABI {

template <class T, class Extents, class Steps = detail::DenseStrides<Extents>> class View;
template <Element T, Index... Extents> class Tensor;

namespace detail {

template <class X> inline constexpr bool is_view_type = false;
template <class T, class Extents, class Steps>
inline constexpr bool is_view_type<View<T, Extents, Steps>> = true;
template <class X> inline constexpr bool is_value_type = false;
template <class T, Index... Extents>
inline constexpr bool is_value_type<Value<T, Extents...>> = true;

/// What a tensor can be assigned: anything typed that has elements, or a number for all of them.
template <class X>
concept Source = Number<X> || (Typed<X> && !is_value_type<std::remove_cvref_t<X>>);

template <class To, class From> TENON_INLINE constexpr To convert_number(From number) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    if (!fits_in(dtype_of<To>, number))
      fail(ErrorKind::bad_input, "the number ", number, " does not fit in ", name_of(dtype_of<To>));
  }
  return convert<To>(number);
}

template <class To, class From>
using Mismatch =
    std::conditional_t<To::dtype == From::dtype, Refused<"assign", "shapes differ", To, From>,
                       Refused<"assign", "element types differ", To, From>>;

/// A `Refused` if `From` cannot be written to a `View<T, Extents, Steps>`; otherwise `Accepted`,
/// or `Invalid` if an error has been reported already.
template <class T, class Extents, class Steps, class From> constexpr auto check_assignment() {
  using To = Of<ElementOf<dtype_of<std::remove_const_t<T>>>, Extents>;
  if constexpr (is_invalid<From>) {
    return std::type_identity<Invalid>{};
  } else if constexpr (Number<From>) {
    using Stored = ElementOf<number_dtype(dtype_of<From>, To::dtype)>;
    return check_assignment<T, Extents, Steps, Shaped<Stored, Extents>>();
  } else if constexpr (is_broadcast(To::shape, items_of<Steps>)) {
    return std::type_identity<Refused<"assign", "cannot write to a broadcast",
                                      View<T, Extents, Steps>, SignatureOf<From>>>{};
  } else if constexpr (std::is_const_v<T>) {
    return std::type_identity<
        Refused<"assign", "the view is read-only", View<T, Extents, Steps>, SignatureOf<From>>>{};
  } else if constexpr (SignatureOf<From>::dtype != To::dtype ||
                       (From::rank != 0 && From::shape != To::shape)) {
    return std::type_identity<Mismatch<To, SignatureOf<From>>>{};
  } else {
    return std::type_identity<Accepted>{};
  }
}

template <class T, class Extents, class Steps, class From>
using AssignmentCheck = typename decltype(check_assignment<T, Extents, Steps, From>())::type;

/// The overload for `Accepted` is in exec/model/assign.hpp, and is found by argument-dependent
/// lookup.
template <class To, class From>
void assign(Invalid /*check*/, const To& /*to*/, const From& /*from*/, bool /*is_apart*/ = false) {}

template <Index... Extents, Index... Steps, class... Indices>
TENON_INLINE constexpr Index element_offset(Shape<Extents...> /*shape*/,
                                            Strides<Steps...> /*strides*/, Indices... indices) {
  if (((static_cast<std::uint64_t>(indices) >= static_cast<std::uint64_t>(Extents)) || ...))
    fail(ErrorKind::bad_input, "index ", describe({static_cast<Index>(indices)...}),
         " is outside the shape ", describe(span_of<Extents...>));
  return (Index{0} + ... + (static_cast<Index>(indices) * Steps));
}

template <class X>
concept Writable = Typed<X> && requires(std::remove_cvref_t<X>& x) { x.view(); };

/// A view that is not kept, which a tensor need not know of.
template <Writable X> TENON_INLINE auto brief_view(X& x) { return decltype(x.view())(x.data()); }

} // namespace detail

#define TENON_COMPOUND(ASSIGN, OPERATOR)                                                           \
  template <detail::Writable To, detail::Source From>                                              \
  To&& operator ASSIGN(To && to, From && from) {                                                   \
    const auto elements = detail::brief_view(to);                                                  \
    elements = elements OPERATOR static_cast<From&&>(from);                                        \
    return static_cast<To&&>(to);                                                                  \
  }                                                                                                \
  template <detail::Writable To, class... Parts>                                                   \
  To&& operator ASSIGN(To && to, detail::Expression<Parts...> from) {                              \
    return static_cast<To&&>(to) ASSIGN detail::consumed(from);                                    \
  }
TENON_COMPOUND(+=, +)
TENON_COMPOUND(-=, -)
TENON_COMPOUND(*=, *)
TENON_COMPOUND(/=, /)
#undef TENON_COMPOUND

} // namespace tenon::inline TENON_ABI
