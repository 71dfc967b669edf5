// A loop or branch whose shapes are all static once its operands have arrived. It can be one plan,
// which a JIT may make native control flow.
#pragma once

#include <optional>

#include <tenon/ir/graph.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A graph of the one node for these operands, which are its inputs; nothing if a shape stays open.
/// Weights, literals and the operands marked in `is_signature` become constants of it.
///
/// A loop becomes a `loop_batch`, with one more operand: the number of its first trip.
TENON_DECL std::optional<Graph> isolate_control(const Graph& graph, const Node& node,
                                                Span<Array> operands, Span<bool> is_signature,
                                                const RewriteOptions& rewrites);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/session/static_control.ipp>
#endif
