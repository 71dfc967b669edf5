// Stores a model's weights sparse where that pays.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tenon/core/compiler/levels.hpp>
#include <tenon/rewrite/sparsity/pass.hpp>

namespace tenon::inline TENON_ABI {

/// What `sparsify` made of each product and convolution that has a weight.
///
///     SparsityReport report;
///     const Graph sparse = sparsify(graph, {.report = &report});
struct SparsityReport {
  struct Layer {
    std::string weight;
    Ints shape;                      ///< [outputs, inputs, window...]
    double zeros = 0;                ///< as a fraction of the elements
    std::optional<BlockShape> block; ///< empty if the weight is dense
    double gain = 1;                 ///< dense time over sparse time, without changes of layout
    std::string reason;              ///< why it is dense, or was left as it was
  };

  std::vector<Layer> layers;
  double gain = 1; ///< of all these layers together

  /// How many of the layers are sparse.
  Index sparse_count() const {
    Index count = 0;
    for (const Layer& layer : layers) count += layer.block ? 1 : 0;
    return count;
  }
};

/// Names of weights. Unlike a `std::vector<std::string>`, which converts to it, it can be made
/// during compilation: `WeightNames{"stem.weight", "head.weight"}`.
class WeightNames : public Vec<Text> {
public:
  using Vec<Text>::Vec;
  constexpr WeightNames() = default;
  WeightNames(const std::vector<std::string>& names) {
    for (const std::string& name : names) push_back(name);
  }

  constexpr void emplace_back(std::string_view name) { push_back(name); }

  constexpr bool contains(std::string_view name) const {
    for (const Text& listed : *this)
      if (listed.view() == name) return true;
    return false;
  }
};

/// For `sparsify`: `{.block = BlockShape{4, 1}, .prune = 0.9, .keep = {"head.weight"}}`.
struct SparsifyOptions {
  /// By default each layer gets the shape that suits it, and pruning is by 4x1.
  std::optional<BlockShape> block = {};
  /// First zeroes this fraction of each weight's blocks, the smallest.
  double prune = 0;
  bool force = false;    ///< stores weights sparse whether or not that pays
  bool tune = false;     ///< decides by timing each layer, instead of by the cost model
  WeightNames keep = {}; ///< weights that are neither pruned nor stored sparse
  SparsityReport* report = nullptr;
};

namespace detail {

constexpr void check_options(const Graph& graph, const SparsifyOptions& options) {
  if (!(options.prune >= 0 && options.prune <= 1))
    fail(ErrorKind::bad_input, "the fraction to prune must be from 0 to 1, not ", options.prune);
  const BlockShape block = options.block.value_or(usual_block);
  if (const std::string_view fault = fault_in_grid({1, 1}, block); !fault.empty())
    fail(ErrorKind::bad_input, "blocks of ", block.rows, 'x', block.columns, ": ", fault);
  if (options.keep.empty()) return;
  const Graph opened = with_bodies_opened(graph);
  WeightNames known;
  for (const WeightedLayer& layer : find_layers(opened, graph.size()))
    known.push_back(name_of_layer(opened, layer));
  for (const Text& name : options.keep)
    if (!known.contains(name))
      fail(ErrorKind::bad_input, "no product or convolution has a weight '", name, "' to keep");
}

/// Without values there are no zeros to count, so the caller's word decides.
constexpr Graph sparsify_declared(const Graph& graph, const SparsifyOptions& options) {
  if (options.prune > 0 || options.tune)
    fail(ErrorKind::bad_input, "sparsify cannot prune or time weights that have no values yet");
  Graph result =
      declare_weights_sparse(graph, options.block.value_or(usual_block), {},
                             [&](const Graph& opened, const WeightedLayer& layer) {
                               return !options.keep.contains(name_of_layer(opened, layer)) &&
                                      (options.force || is_usually_pruned(opened, layer));
                             });
  note_unused_weights(graph, result);
  return result;
}

TENON_DECL Graph sparsify_at_run_time(const Graph& graph, const SparsifyOptions& options);

template <int Level>
Graph sparsify_at(AtLevel<Level> level, const Graph& graph, const SparsifyOptions& options);

} // namespace detail

/// Stores the weights of matrix products and convolutions sparse where that pays on this processor.
/// It changes only their format, unless it prunes. Weights that are sparse already are decided anew
/// if `block`, `prune` or `tune` is given.
///
///     const Graph sparse = sparsify(onnx::load("dense.onnx"), {.prune = 0.9});
///
/// If no weight has a value yet, as in a declared graph, all but depthwise layers and those in
/// `keep` become sparse, and get their patterns from the dense weights that are loaded.
///
///     constexpr auto sparse_net = transformed(net, [](const Graph& g) { return sparsify(g); });
constexpr Graph sparsify(const Graph& graph, const SparsifyOptions& options = {}) {
  detail::check_options(graph, options);
  if (std::is_constant_evaluated()) return detail::sparsify_declared(graph, options);
  return detail::sparsify_at_run_time(graph, options);
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/sparsify/sparsifier.ipp>
#include <tenon/sparsify/sparsify.ipp>
#endif
