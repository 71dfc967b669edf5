// How the operands of a loop or a branch reach its subgraphs: operand `i + 1` is their input `i`.
#pragma once

#include <tenon/ops/control.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr bool is_loop_or_branch(const Op& op) { return op == ops::loop || op == ops::if_else; }

/// The first operand that every execution of a subgraph gets unchanged.
constexpr Index first_invariant_operand(const Node& node) {
  return node.is(ops::if_else) ? 1 : 2 + node.attributes.as<ops::Loop>().carried;
}

} // namespace tenon::inline TENON_ABI::detail
