// Rewrites that read the values of bound weights, and so run only at run time.
#pragma once

#include <tenon/ir/graph.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Makes literals of the weights that have one element, which kernels can then hold in a register.
TENON_DECL Graph inline_scalars(const Graph& graph, const RewriteOptions& options);

/// Computes what depends on literals and bound weights alone.
TENON_DECL Graph fold_constants(const Graph& graph, const RewriteOptions& options);

/// `simplify`, with integer layers made, scalars inlined and arithmetic on literals done. Weights
/// stay as they are.
TENON_DECL Graph simplify_bound(const Graph& graph, const RewriteOptions& options);

/// `simplify` and `fold_constants` in turn, until neither has anything left to do.
TENON_DECL Graph optimize_bound(const Graph& graph, const RewriteOptions& options);

/// The same, but scales and batch norms stay beside their products, for a declared model to fold.
TENON_DECL Graph tidy_bound(const Graph& graph);

/// Finds the activations, norms and attentions that are spelled out, and does nothing else.
TENON_DECL Graph recognize(const Graph& graph);

/// Notes in `after` what became of the weights of `before`, so that a file with their old values
/// still loads, and one with other values is refused rather than passed over.
TENON_DECL void note_dropped_weights(const Graph& before, Graph& after);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/rewrite/bound.ipp>
#endif
