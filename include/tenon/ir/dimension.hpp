// Dimensions that are not known until run time.
//
// A dimension is an `Index`: a constant, a named symbol, or `unknown`. Symbols are numbers far
// below zero, made from their names, so they mean the same in every graph and subgraph and can
// also stand in the contents of a shape tensor, beside ordinary negative numbers.
#pragma once

#include <tenon/ir/hash.hpp>

namespace tenon::inline TENON_ABI {

/// A size that has no name. It is not known to equal anything, another `unknown` included.
///
///     g.input("x", DType::f32, {unknown, 3});
inline constexpr Index unknown = -0x5A00000000000000;

namespace detail {

// A model file may give one name to sizes that differ, so there each use of a name is a symbol of
// its own. A symbol's low bits say which use it is: one bit for each of the first few, so that what
// they broadcast to is a symbol too, with all their bits; or, under `numbered_use`, a number.
inline constexpr int use_bits = 16;
inline constexpr Index use_mask = (Index{1} << use_bits) - 1;
inline constexpr Index numbered_use = Index{1} << (use_bits - 1);
inline constexpr Hash name_range = Hash{1} << 38U;
inline constexpr Index symbol_range = static_cast<Index>(name_range + 1) << use_bits;

constexpr Index uses_of(Index symbol) { return symbol & use_mask; }
constexpr Index with_uses(Index symbol, Index uses) { return (symbol & ~use_mask) | uses; }

/// The first use of a name, and in a declared graph the only one.
constexpr Index symbol_for(std::string_view name) {
  return with_uses(unknown + (static_cast<Index>(hash_text(name) % name_range + 1) << use_bits), 1);
}

constexpr bool is_symbolic(Index value) {
  return value >= unknown && value < unknown + symbol_range;
}

/// Another use of `symbol`'s name, counted from 0.
constexpr Index use_of_name(Index symbol, Index number) {
  if (number < use_bits - 1) return with_uses(symbol, Index{1} << number);
  return number < numbered_use ? with_uses(symbol, numbered_use | number) : unknown;
}

/// What two different symbols broadcast to. Either may turn out to be 1.
constexpr Index broadcast_symbols(Index a, Index b) {
  const Index uses = uses_of(a) | uses_of(b);
  return with_uses(a, 0) == with_uses(b, 0) && uses < numbered_use ? with_uses(a, uses) : unknown;
}

constexpr bool is_static(IntSpan values) {
  for (const Index value : values)
    if (is_symbolic(value)) return false;
  return true;
}

constexpr bool must_equal(Index a, Index b) { return a == b && a != unknown; }
constexpr bool may_equal(Index a, Index b) { return a == b || is_symbolic(a) || is_symbolic(b); }

constexpr bool must_equal(IntSpan a, IntSpan b) { return a == b && !a.contains(unknown); }

constexpr bool may_equal(IntSpan a, IntSpan b) {
  if (a.size() != b.size()) return false;
  for (Index i = 0; i < a.size(); ++i)
    if (!may_equal(a[i], b[i])) return false;
  return true;
}

/// The more informative of two descriptions of one size.
constexpr Index more_exact(Index a, Index b) { return !is_symbolic(a) || b == unknown ? a : b; }

} // namespace detail
} // namespace tenon::inline TENON_ABI
