// The derivative of a declared graph is a recipe too, and what is wrong with it a compile error.
#pragma once

#include <tenon/expr/recipe.hpp>
#include <tenon/rewrite/derivatives/differentiate.hpp>

namespace tenon::inline TENON_ABI::detail {

template <Say Name> inline constexpr std::string_view letters_of{Name.text, sizeof(Name.text) - 1};

template <class Net, Derivative Kind, Say... Names> struct Differentiated {
  static constexpr Graph apply(Graph graph) {
    if (!fault_of(graph).empty()) return graph;
    return differentiate<DeferredBy<Net>>(graph, {letters_of<Names>...}, Kind);
  }

  static constexpr Graph build() { return apply(Net::build()); }
  constexpr operator Graph() const { return apply(graph_of<Net>()); }
};

/// A recipe whose error has been reported.
struct RefusedRecipe {
  static constexpr Graph build() {
    Graph graph;
    internals(graph).abandon();
    return graph;
  }
};

template <Say Cause, Say Subject> struct NoDerivative : RefusedRecipe {
  static_assert(
      sizeof(Refused<"grad", Cause, std::integral_constant<decltype(Subject), Subject>>) != 0);
};

struct DerivativeFault {
  std::string_view cause;
  std::string_view subject;
};

/// Whether some operator has neither rules nor an expansion, so that only trying can tell.
template <class Deferred> constexpr bool may_lack_derivative(const Graph& graph) {
  const Vec<Rule> rules = derivative_rules<Deferred>();
  Rulebook rulebook(rules, {});
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op& op = *graph[id].op;
    if (is_floating(graph[id].dtype) && op != ops::concat && op.kind != Op::Kind::leaf &&
        op.kind != Op::Kind::composite && rulebook.candidates(op).empty())
      return true;
  }
  return false;
}

template <class Deferred>
constexpr DerivativeFault find_derivative_fault(Graph graph, NameSpan names, Derivative kind) {
  if (!fault_of(graph).empty()) return {};
  for (const std::string_view name : names)
    if (!fault_in_name(graph, name).empty()) return {fault_in_name(graph, name), name};
  if (!may_lack_derivative<Deferred>(graph)) return {};
  const Vec<Var> sources = values_at(graph, resolve_names(graph, names));
  Vec<Var> results;
  for (const Graph::Output& output : graph.outputs())
    if (results.empty() || kind == Derivative::jvp) results.push_back({graph, output.id});
  internals(graph).record_faults();
  pull_back<Deferred>(results, results, sources);
  if (fault_of(graph).empty()) return {};
  return {"this operator has no derivative", fault_of(graph)};
}

template <class Net, Derivative Kind, Say... Names> constexpr auto checked_derivative() {
  constexpr DerivativeFault fault =
      find_derivative_fault<DeferredBy<Net>>(Net::build(), {letters_of<Names>...}, Kind);
  if constexpr (fault.cause.empty())
    return std::type_identity<Differentiated<Net, Kind, Names...>>{};
  else
    return std::type_identity<NoDerivative<Say<fault.cause.size() + 1>(fault.cause),
                                           Say<fault.subject.size() + 1>(fault.subject)>>{};
}

template <class Net, Derivative Kind, Say... Names>
using DerivativeRecipe = typename decltype(checked_derivative<Net, Kind, Names...>())::type;

} // namespace tenon::inline TENON_ABI::detail
