// Rules out most attempts in one test, which matters during compilation, where each step is slow.
#pragma once

#include <tenon/rewrite/matcher.hpp>

namespace tenon::inline TENON_ABI::detail {

/// One bit for each operator, shared by some.
constexpr Hash operator_bit(const Op& op) { return Hash{1} << (op.name_hash % 63); }
inline constexpr Hash varying_bit = Hash{1} << 63U;

/// A weight of one element may stand for a number, as a literal does.
constexpr Hash operator_bits(const Node& node) {
  const bool may_be_number = node.is(ops::param) && node.size() == 1;
  return operator_bit(*node.op) | (may_be_number ? operator_bit(ops::literal) : 0);
}

/// What a node has, or what a pattern needs of it.
struct Traits {
  Hash operands = 0; ///< the operators of its operands
  Hash upstream = 0; ///< the operators anywhere before it, and `varying_bit` if it needs an input
};

constexpr bool may_match(const Term* root, const Op& op) {
  if (root->kind != Term::Kind::either) return accepts_operator(*root, op);
  return may_match(root + 1, op) || may_match(second_alternative(root), op);
}

/// The bit of the operator that a term must match, and with `is_deep`, those of all below it.
constexpr Hash needed_bits(const Term* term, bool is_deep) {
  Hash bits = is_deep && (term->conditions & Term::varying) != 0 ? varying_bit : 0;
  if (term->kind == Term::Kind::either)
    return bits | (needed_bits(term + 1, is_deep) & needed_bits(second_alternative(term), is_deep));
  if (term->kind == Term::Kind::operation) bits |= operator_bit(*term->op);
  if (term->kind == Term::Kind::number || (term->conditions & Term::uniform) != 0)
    bits |= operator_bit(ops::literal);
  for (const Term* child = term + 1; is_deep && child != term + term->size; child += child->size)
    bits |= needed_bits(child, true);
  return bits;
}

/// What a node of operator `op` needs, to match the pattern at `root`.
constexpr Traits needs_of(const Term* root, const Op& op) {
  if (!may_match(root, op)) return {~Hash{0}, ~Hash{0}};
  if (root->kind == Term::Kind::either) {
    const Traits first = needs_of(root + 1, op);
    const Traits second = needs_of(second_alternative(root), op);
    return {first.operands & second.operands, first.upstream & second.upstream};
  }
  Traits needs{.upstream = needed_bits(root, true)};
  for (const Term* child = root + 1; child != root + root->size; child += child->size)
    needs.operands |= needed_bits(child, false);
  return needs;
}

} // namespace tenon::inline TENON_ABI::detail
