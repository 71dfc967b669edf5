// The reference evaluator: every node on its plain loop, one at a time, with no rewriting and no
// plan. It is slow, and it defines what a graph means.
#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

/// The graph's outputs for `inputs`, both in the graph's order. Every weight that is read needs a
/// value. The outputs share their elements with nothing. Inputs that do not fit raise an `Error` of
/// kind `bad_input`.
///
///     const Array expected = evaluate(graph, {x})[0];
TENON_DECL Vec<Array> evaluate(const Graph& graph, Span<Array> inputs,
                               const RunLimits& limits = {});

namespace detail {

/// Checks the number, types and shapes of `inputs`, and that they agree on every symbol.
TENON_DECL void check_inputs(const Graph& graph, Span<Array> inputs);

/// Checks that a value has the rank that its readers were built for; see `reshape_to_any_rank`.
TENON_DECL void check_rank(const Node& node, const Array& value);

/// A parameter's value; an error if none is bound.
TENON_DECL const Array& bound_value(const Graph& graph, const Node& parameter);

TENON_DECL Array literal_value(const Node& literal);
TENON_DECL Ints words_of(const Array& value);
TENON_DECL Var make_literal(Graph& graph, const Array& value);

/// Adds `node`, of any graph, to the empty graph `scratch`, applied to stand-ins for `operands`:
/// literals where contents decide the shape and inputs elsewhere. This runs its shape rule on
/// actual sizes.
TENON_DECL Var instantiate(Graph& scratch, const Graph& owner, const Node& node,
                           Span<Array> operands);

/// Checks the actual operands of a dynamic node and runs it, with its subgraphs run by `call`.
TENON_DECL Vec<Array> evaluate_dynamic(const Graph& graph, const Node& node, Span<Array> operands,
                                       const RunLimits& limits, DynamicCall& call);

/// All the results of one node of `graph`.
TENON_DECL Vec<Array> evaluate_node(const Graph& graph, const Node& node, Span<Array> operands,
                                    const RunLimits& limits = {});

/// `value` as a literal if its operands are literals and its one result is small; else `value`.
/// A node that fails is left to fail when, and if, it runs.
TENON_DECL Var fold_literals(Var value);

} // namespace detail
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/eval/evaluate.ipp>
#endif
