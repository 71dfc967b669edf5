// Patterns: expressions over variables, spelled with the same operators as graphs.
//
// A pattern is flattened as it is written, each operator before its operands. Only its length is in
// its type, so a hundred rules share a handful of instantiations.
#pragma once

#include <tenon/ops/operators.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct PatternFamily;
using OpFilter = bool (*)(const Op&);

struct Term {
  enum class Kind : std::uint8_t {
    anything,
    number,    ///< a literal whose elements all equal `value`
    operation, ///< `op`
    family,    ///< any operator that `accepts`
    either,    ///< followed by one alternative, an `otherwise`, and the other
    otherwise,
  };
  enum Condition : std::uint8_t { once = 1, fixed = 2, varying = 4, uniform = 8, roughly = 16 };
  static constexpr int any_operands = 0;
  static constexpr int some_operand = -1;

  Kind kind = Kind::anything;
  char letter = 0; ///< the variable that the matched value is bound to, if any
  unsigned conditions = 0;
  int operands = any_operands;
  int size = 1; ///< of this term and all below it
  const Op* op = nullptr;
  OpFilter accepts = nullptr;
  double value = 0;
};

constexpr const Term* second_alternative(const Term* either) { return either + 2 + either[1].size; }

} // namespace detail

/// An expression for a rule to match or to build, of `Size` terms: `log(exp(patterns::x))`.
template <int Size> struct Pattern {
  using Family = detail::PatternFamily;
  static constexpr int size = Size;

  detail::Term terms[Size];
};

/// A pattern of one term, such as `patterns::x`. `Match` gives the value that it stands for.
using Variable = Pattern<1>;

namespace detail {

template <class T> inline constexpr int term_count = 1;
template <int Size> inline constexpr int term_count<Pattern<Size>> = Size;

constexpr Term* copy_terms(Term* to, const Term* from, int count) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
  return to + count;
}
template <int Size> constexpr Term* put_terms(Term* to, const Pattern<Size>& part) {
  return copy_terms(to, part.terms, Size);
}
constexpr Term* put_terms(Term* to, double number) {
  *to = {.kind = Term::Kind::number, .value = number};
  return to + 1;
}

template <class... Parts> using Joined = Pattern<(1 + ... + term_count<Parts>)>;

template <class... Parts> constexpr Joined<Parts...> join_terms(Term head, const Parts&... parts) {
  Joined<Parts...> joined;
  head.size = joined.size;
  [[maybe_unused]] Term* next = copy_terms(joined.terms, &head, 1);
  ((next = put_terms(next, parts)), ...);
  return joined;
}

struct PatternFamily {
  template <class Build, class... Args>
  static constexpr Joined<Args...> apply(const Args&... args) {
    return join_terms(
        {.kind = Term::Kind::operation, .operands = sizeof...(Args), .op = &Build::op}, args...);
  }
};

template <int Size> constexpr Pattern<Size> with_condition(Pattern<Size> part, unsigned condition) {
  part.terms[0].conditions |= condition;
  return part;
}

} // namespace detail

namespace patterns {

/// Matches any value, and the same one wherever the letter (`a` to `z`) occurs again.
constexpr Variable variable(char letter) {
  if (letter < 'a' || letter > 'z') detail::fail("a variable is named by a letter from a to z");
  return {{{.letter = letter}}};
}

inline constexpr Variable a = variable('a'), b = variable('b'), c = variable('c');
inline constexpr Variable k = variable('k'), p = variable('p'), q = variable('q');
inline constexpr Variable s = variable('s'), t = variable('t'), v = variable('v');
inline constexpr Variable w = variable('w'), x = variable('x'), y = variable('y');
inline constexpr Variable z = variable('z');

/// Matches any value and binds nothing.
inline constexpr Pattern<1> any{};

/// A literal whose elements all equal `value`. Beside another pattern, a plain number will do.
constexpr Pattern<1> number(double value) {
  return {{{.kind = detail::Term::Kind::number, .value = value}}};
}
/// The same to five digits, or as many as its type holds: for constants such as the root of two.
constexpr Pattern<1> roughly(double value) {
  return detail::with_condition(number(value), detail::Term::roughly);
}

/// `op` with any attributes, on these operands; if none are given, on any: `node(ops::softmax, x)`.
template <class... Parts>
constexpr detail::Joined<Parts...> node(const Op& op, const Parts&... operands) {
  return detail::join_terms(
      {.kind = detail::Term::Kind::operation, .operands = sizeof...(Parts), .op = &op},
      operands...);
}
/// The same for every operator that `accepts`.
template <class... Parts>
constexpr detail::Joined<Parts...> node(detail::OpFilter accepts, const Parts&... operands) {
  return detail::join_terms(
      {.kind = detail::Term::Kind::family, .operands = sizeof...(Parts), .accepts = accepts},
      operands...);
}
/// An operator that `accepts`, with `operand` in any position.
template <int Size>
constexpr Pattern<Size + 1> user_of(detail::OpFilter accepts, const Pattern<Size>& operand) {
  Pattern<Size + 1> user = node(accepts, operand);
  user.terms[0].operands = detail::Term::some_operand;
  return user;
}

/// Matches `first`, or else `second`: `either(x * 0.5, x / 2)`.
template <int First, int Second>
constexpr Pattern<First + Second + 2> either(const Pattern<First>& first,
                                             const Pattern<Second>& second) {
  return detail::join_terms({.kind = detail::Term::Kind::either}, first,
                            detail::join_terms({.kind = detail::Term::Kind::otherwise}, second));
}

/// Binds whatever `part` matches to `name`: `log(as(y, exp(x)))`.
template <int Size> constexpr Pattern<Size> as(const Variable& name, Pattern<Size> part) {
  if (part.terms[0].letter != 0) detail::fail("this part of the pattern has a name already");
  part.terms[0].letter = name.terms[0].letter;
  return part;
}

/// Only a value that nothing else uses: `log(once(exp(x)))`.
template <int Size> constexpr Pattern<Size> once(const Pattern<Size>& part) {
  return detail::with_condition(part, detail::Term::once);
}
/// Only a value that depends on no input: a weight, a literal, or something computed from those.
///
///     matmul(varying(x), fixed(w))
template <int Size> constexpr Pattern<Size> fixed(const Pattern<Size>& part) {
  return detail::with_condition(part, detail::Term::fixed);
}
/// Only a value that depends on an input.
template <int Size> constexpr Pattern<Size> varying(const Pattern<Size>& part) {
  return detail::with_condition(part, detail::Term::varying);
}
/// Only a value whose elements are all one known number, which `Match::number` reads.
constexpr Variable uniform(const Variable& name) {
  return detail::with_condition(name, detail::Term::uniform);
}

} // namespace patterns
} // namespace tenon::inline TENON_ABI
