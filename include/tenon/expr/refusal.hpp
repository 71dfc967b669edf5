// How a mistake in types or shapes becomes one short compile error.
//
// An operator that cannot take its operands declares `Refused` as its return type. The compiler
// instantiates that where the user made the call, so the error has no trail through the library.
// The result then passes silently through whatever follows, so there is no second error.
#pragma once

#include <string_view>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI {

/// Extents as a type: `Shape<2, 3>` is two rows of three.
template <Index... Extents> struct Shape {};
/// Strides, in elements, as a type: those of a dense `Shape<2, 3>` are `Strides<3, 1>`.
template <Index... Steps> struct Strides {};

namespace detail {

struct TypedFamily;

/// Text as a template argument.
template <std::size_t N> struct Say {
  char text[N] = {};

  constexpr Say(const char (&letters)[N]) : Say(std::string_view(letters, N - 1)) {}
  constexpr explicit Say(std::string_view letters) {
    for (std::size_t i = 0; i < letters.size(); ++i) text[i] = letters[i];
  }
};

struct Invalid {
  using Family = TypedFamily;
  using Signature = Invalid;

  template <class Anything> constexpr const Invalid& operator=(const Anything& /*ignored*/) const {
    return *this;
  } // NOLINT
};

template <class Anything> inline constexpr bool never = false;

template <auto Cause> struct Report {
  static_assert(never<Report>, "Refused<operator, cause, operands...> says what does not fit");
};

template <Say Operator, Say Cause, class... Operands> struct Refused : Invalid {
  // Failing here directly would make Clang discard this class, and complain at every use of it.
  static_assert(sizeof(Report<Cause>) != 0);
  using Invalid::operator=;
};

} // namespace detail
} // namespace tenon::inline TENON_ABI
