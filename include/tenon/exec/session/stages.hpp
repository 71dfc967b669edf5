// Cuts a graph into stages, each of which has static shapes once its inputs have arrived.
//
// A stage is a region that is planned for the sizes at hand, followed by the dynamic nodes
// (data-dependent sizes, control flow) whose operands are then ready. A new stage begins after
// those, and wherever a shape is computed from data. Most models are a single region.
#pragma once

#include <vector>

#include <tenon/ir/graph.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI::detail {

struct Stage {
  Graph region;
  Ints inputs;  ///< the nodes of the whole graph that the region's inputs stand for
  Ints outputs; ///< and its outputs
  /// The numbers of the outputs that later stages go on to round or compare.
  Ints decisive_outputs;
  /// For each input, whether its contents decide a shape, and so belong to a plan's signature.
  Vec<bool> is_signature;
  /// Whether the data decides its sizes, so that hardly two runs may have the same.
  bool follows_data = false;
  Ints dynamic_nodes;
  Ints expiring; ///< values that no later stage needs
};

/// The unnamed sizes of a subgraph's inputs are taken to follow the data. For `ends_in_jump`, see
/// `Jumps`.
TENON_DECL std::vector<Stage> cut_into_stages(const Graph& graph, bool is_subgraph,
                                              bool ends_in_jump);

/// The graph for inputs of these shapes, with its shape arithmetic folded. The inputs marked in
/// `is_signature` stay in the interface, but their uses become literals.
TENON_DECL Graph specialize(const Graph& graph, Span<Array> inputs, Span<bool> is_signature);

/// The stage's region for these inputs, simplified as it may be within the whole graph.
TENON_DECL Graph prepare_region(const Stage& stage, Span<Array> inputs,
                                const RewriteOptions& options);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/session/stages.ipp>
#endif
