// The members of a user's struct, as names and views. Boost.Hana lists them, through headers that
// the core has anyway; only a program that describes a struct parses the macros for that.
#pragma once

#include <array>
#include <tuple>

#include <boost/hana/accessors.hpp>
#include <boost/hana/first.hpp>
#include <boost/hana/second.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/expr/foreign_views.hpp>
#include <tenon/expr/tensor.hpp>

namespace tenon::inline TENON_ABI::detail {

/// An emitted struct lists its members as this type, `tenon_members`, and the names that they stand
/// for in `tenon_names`. That needs no macro, and allows any name and any number of them.
template <auto... Pointers> struct Members {
  static constexpr Index count = sizeof...(Pointers);

  static constexpr auto visit([[maybe_unused]] auto& object, const auto& visitor) {
    return visitor(object.*Pointers...);
  }
};

template <class S>
concept EmittedStruct = requires { typename std::remove_cvref_t<S>::tenon_members; };

template <class S>
concept Struct =
    !Operand<S> && (EmittedStruct<S> || bool{boost::hana::Struct<std::remove_cvref_t<S>>::value});

/// A tuple of the members, with those of nested structs in their place. What an accessor returns by
/// value is held by value.
template <class X> TENON_INLINE constexpr auto leaves_of(X&& x) {
  using S = std::remove_cvref_t<X>;
  if constexpr (!Struct<S>) {
    return std::tuple<X>(static_cast<X&&>(x));
  } else if constexpr (EmittedStruct<S>) {
    return S::tenon_members::visit(x, [](auto&... members) { return std::tie(members...); });
  } else {
    return boost::hana::unpack(boost::hana::accessors<S>(), [&](auto... accessors) {
      return std::tuple_cat(leaves_of(boost::hana::second(accessors)(static_cast<X&&>(x)))...);
    });
  }
}

/// Adds the names of the leaves. A nested one's is its path, such as `encoder.weight`.
template <class S> constexpr void add_leaf_names(Vec<Text>& names, const Text& path) {
  if constexpr (!Struct<S>) {
    names.push_back(path);
  } else {
    const Text prefix(path, path.view().empty() ? "" : ".");
    if constexpr (EmittedStruct<S>) {
      for (Index i = 0; i < S::tenon_members::count; ++i)
        names.push_back(prefix + S::tenon_names[i]);
    } else {
      const auto add = [&](auto accessor) {
        using Member = decltype(boost::hana::second(accessor)(std::declval<S&>()));
        add_leaf_names<std::remove_cvref_t<Member>>(names,
                                                    prefix + boost::hana::first(accessor).c_str());
      };
      boost::hana::unpack(boost::hana::accessors<S>(),
                          [&](auto... accessors) { (add(accessors), ...); });
    }
  }
}

/// The view of a number, or of built-in arrays and `std::array`s of them, as a `Type`.
template <class X, Index... Outer> struct PlainView {};
template <class T, Index... Outer>
  requires Element<T>
struct PlainView<T, Outer...> {
  using Type = View<T, Shape<Outer...>>;
};
template <class T, std::size_t Size, Index... Outer>
struct PlainView<T[Size], Outer...> : PlainView<T, Outer..., Index{Size}> {};
template <class T, std::size_t Size, Index... Outer>
  requires(Size != 0)
struct PlainView<std::array<T, Size>, Outer...> : PlainView<T, Outer..., Index{Size}> {};

template <class X>
concept FixedEigenMatrix = EigenMatrix<X> && std::is_same_v<X, typename X::PlainObject> &&
                           Element<typename X::Scalar> && (Index{X::SizeAtCompileTime} > 0);

/// A view of a leaf's elements, in its own shape; nothing if it is of no type that has them.
template <class X> TENON_INLINE auto view_of_leaf([[maybe_unused]] X& x) {
  using Leaf = std::remove_const_t<X>;
  if constexpr (Writable<X&>) {
    return brief_view(x);
  } else if constexpr (requires { typename PlainView<Leaf>::Type; }) {
    using Plain = typename PlainView<Leaf>::Type;
    using T = std::conditional_t<std::is_const_v<X>, const typename Plain::value_type,
                                 typename Plain::value_type>;
    return View<T, typename Plain::shape_type>(reinterpret_cast<T*>(&x));
  } else if constexpr (FixedEigenMatrix<Leaf>) {
    constexpr Index rows = Leaf::RowsAtCompileTime;
    constexpr Index columns = Leaf::ColsAtCompileTime;
    return View<std::remove_pointer_t<decltype(x.data())>, Shape<rows, columns>,
                typename UsualStrides<Leaf, rows, columns>::Type>(x.data());
  }
}

/// What the compiler knows of a leaf.
struct Member {
  Text name;
  bool has_elements = false;
  bool is_typed = false; ///< a tensor or a view, which states its axes of extent 1 too
  bool is_writable = false;
  DType dtype = DType::f32;
  IntSpan shape = {};
};

/// `Leaf` is an element of `leaves_of`'s tuple.
template <class Leaf> constexpr Member describe_leaf(const Text& name) {
  using Elements = decltype(view_of_leaf(std::declval<Leaf&>()));
  if constexpr (std::is_void_v<Elements>) {
    return {name};
  } else {
    constexpr bool lasts = std::is_reference_v<Leaf> || is_view_type<std::remove_const_t<Leaf>>;
    constexpr bool takes_values = requires(Elements elements) { *elements.data() = {}; };
    return {.name = name,
            .has_elements = true,
            .is_typed = Typed<Leaf>,
            .is_writable = lasts && takes_values,
            .dtype = dtype_of<typename Elements::value_type>,
            .shape = Elements::shape};
  }
}

template <class S> constexpr Vec<Member> members_of() {
  Vec<Text> names;
  add_leaf_names<std::remove_const_t<S>>(names, {});
  Vec<Member> members;
  [&]<class... Leaves>(std::type_identity<std::tuple<Leaves...>> /*types*/) {
    (members.push_back(describe_leaf<Leaves>(names[members.size()])), ...);
  }(std::type_identity<decltype(leaves_of(std::declval<S&>()))>{});
  return members;
}

} // namespace tenon::inline TENON_ABI::detail
