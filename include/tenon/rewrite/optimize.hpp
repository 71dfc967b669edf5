// The rules that every graph goes through, during compilation or at run time.
#pragma once

#include <tenon/rewrite/engine.hpp>
#include <tenon/rewrite/rules/algebra.hpp>
#include <tenon/rewrite/rules/folding.hpp>
#include <tenon/rewrite/rules/shapes.hpp>
#include <tenon/rewrite/rules/sinking.hpp>

namespace tenon::inline TENON_ISA {
namespace detail {

template <class Lazy = void> constexpr Vec<Rule> default_rules() {
  return list_rules(rules::algebra<Lazy>, rules::shapes<Lazy>, rules::folding<Lazy>,
                    rules::sinking<Lazy>);
}

/// Applies every built-in rule. It reads no weight's value, so it gives the same graph during
/// compilation and at run time.
template <class Lazy = void>
constexpr Graph simplify(const Graph& graph, const RewriteOptions& options = {}) {
  return apply_rules(graph, default_rules<Lazy>(), options);
}

} // namespace detail

using detail::simplify;

} // namespace tenon::inline TENON_ISA
