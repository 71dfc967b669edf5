// Dimensions that are not known until run time.
//
// A dimension is an `Index`: a constant, a named symbol, or `unknown`. Symbols are numbers far
// below zero, made from their names, so they mean the same in every graph and subgraph and can
// also stand in the contents of a shape tensor, beside ordinary negative numbers.
#pragma once

#include <tenon/ir/hash.hpp>

namespace tenon::inline TENON_ISA {

/// A size that has no name. It is not known to equal anything, another `unknown` included.
inline constexpr Index unknown = -0x5A00000000000000;

namespace detail {

inline constexpr Hash symbol_range = Hash{1} << 48U;

constexpr Index symbol_for(std::string_view name) {
  return unknown + 1 + static_cast<Index>(hash_text(name) % symbol_range);
}

constexpr bool is_symbolic(Index value) {
  return value >= unknown && value <= unknown + static_cast<Index>(symbol_range);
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
} // namespace tenon::inline TENON_ISA
