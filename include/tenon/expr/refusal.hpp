// How a mistake in types or shapes becomes one short compile error.
//
// An operator that cannot take its operands declares `Refused` as its return type. The compiler
// instantiates that where the user made the call, so the error has no trail through the library.
// The result then passes silently through whatever follows, so there is no second error.
//
// What only building the graph or matching names can find is a `Mistake`, which is a sentence.
#pragma once

#include <initializer_list>
#include <string_view>
#include <type_traits>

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
    // Clang shows the letters as numbers unless the last has been written too.
    text[N - 1] = '\0';
  }

  constexpr std::string_view view() const { return {text, N - 1}; }
};

struct Invalid {
  using Family = TypedFamily;
  using Signature = Invalid;

  template <class Anything> constexpr const Invalid& operator=(const Anything& /*ignored*/) const {
    return *this;
  } // NOLINT
};

template <class Anything> inline constexpr bool never = false;

/// There is one of these, so only a source file's first refusal is reported. The others may be
/// its consequences.
template <class = void> struct Report {
  static_assert(never<Report>, "Refused<operator, cause, operands...> says what does not fit");
};
/// `void`, but not until the text is known.
template <auto Words> using Once = std::conditional_t<Words.view().empty(), int, void>;

template <Say Operator, Say Cause, class... Operands> struct Refused : Invalid {
  // Failing here directly would make Clang discard this class, and complain at every use of it.
  static_assert(sizeof(Report<Once<Cause>>) != 0);
  using Invalid::operator=;
};

template <class = void> struct Explanation {
  static_assert(never<Explanation>, "the text in Mistake<...> says what is wrong");
};

template <Say First, Say... Rest> struct Mistake : Invalid {
  static_assert(sizeof(Explanation<Once<First>>) != 0);
  using Invalid::operator=;
};

/// How much of a sentence one template argument shows. Clang cuts a longer one short, so there it
/// is parted between words, or else after a dot.
constexpr std::size_t piece_length(std::string_view text) {
#ifdef __clang__
  constexpr std::size_t longest = 36;
  if (text.size() > longest && text[longest] == ' ') return longest;
  for (const char separator : {' ', '.'})
    if (const std::size_t last = text.rfind(separator, longest - 1);
        text.size() > longest && last != std::string_view::npos)
      return last + 1;
  if (text.size() > longest) return longest;
#endif
  return text.size();
}

template <Say Whole, std::size_t Start = 0, Say... Pieces> constexpr auto in_pieces() {
  constexpr std::size_t length = piece_length(Whole.view().substr(Start));
  if constexpr (length == 0) return std::type_identity<Mistake<Pieces...>>{};
  else
    return in_pieces<Whole, Start + length, Pieces...,
                     Say<length + 1>(Whole.view().substr(Start, length))>();
}

struct Accepted {};

/// The `Mistake` that `Check::text()` describes, or `Accepted` if that is empty.
template <class Check> constexpr auto verdict_of() {
  constexpr std::size_t length = Check::text().view().size();
  if constexpr (length == 0) return std::type_identity<Accepted>{};
  else return in_pieces<Say<length + 1>(Check::text().view())>();
}
template <class Check> using Verdict = typename decltype(verdict_of<Check>())::type;

} // namespace detail
} // namespace tenon::inline TENON_ABI
