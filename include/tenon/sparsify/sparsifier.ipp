// `sparsify` for one instruction set, whose kernels decide what pays.
#pragma once

#include <algorithm>

#include <tenon/plan/sparse/nchw_layers.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/keep_defaults.hpp>
#include <tenon/rewrite/sparsity/blocks.hpp>
#include <tenon/rewrite/sparsity/weights.hpp>
#include <tenon/sparsify/choice.hpp>
#include <tenon/sparsify/sparsify.hpp>
#include <tenon/sparsify/time_layer.hpp>

namespace tenon::inline TENON_ABI::detail {
inline namespace TENON_ISA {

/// Marks a model whose formats were chosen by timing, so that the cost model leaves them alone.
inline constexpr std::string_view tuned_key = "tenon.sparsity_tuned";

class Sparsifier {
public:
  Sparsifier(const Graph& graph, const SparsifyOptions& options)
      : weights_(graph), graph_(weights_.opened()), layers_(weights_.layers()), options_(options) {}
  Sparsifier(const Sparsifier&) = delete;
  Sparsifier& operator=(const Sparsifier&) = delete;
  ~Sparsifier() = default;

  Graph with_pruned_weights() const {
    Vec<WeightedLayer> cut;
    for (const WeightedLayer& layer : layers_)
      if (obstacle(layer).empty() && !is_stored_sparse(layer) &&
          (!is_depthwise(layer) || options_.force))
        cut.push_back(layer);
    const BlockShape block = options_.block.value_or(usual_block);
    return weights_.changed(
        cut, ".pruned", [&](const Array& weight) { return pruned(weight, block, options_.prune); });
  }

  Graph with_sparse_weights(SparsityReport& report) const {
    Vec<LayerChoice> choices;
    Vec<BlockShape> blocks = Vec<BlockShape>::filled(layers_.size(), {});
    for (Index i = 0; i < layers_.size(); ++i)
      choices.push_back(assess(layers_[i], report.layers.emplace_back(), blocks[i]));
    LayoutChooser chooser(graph_, choices);
    chooser.choose();
    double dense = 0;
    Vec<WeightedLayer> chosen;
    Vec<SparseArray> values;
    for (Index i = 0; i < layers_.size(); ++i) {
      SparsityReport::Layer& line = report.layers[static_cast<std::size_t>(i)];
      dense += choices[i].dense;
      if (choices[i].is_sparse) line.block = blocks[i];
      else if (line.reason.empty()) line.reason = why_not_faster(line);
      if (!choices[i].is_sparse || is_stored_sparse(layers_[i])) continue;
      chosen.push_back(layers_[i]);
      values.push_back(SparseArray::from_dense(weight_of(graph_, layers_[i]), blocks[i]));
    }
    if (chooser.total() > 0) report.gain = dense / chooser.total();
    return weights_.stored_sparse(chosen, values);
  }

private:
  /// With `tune`, a layer is timed unless its best sparse estimate is this many times the dense
  /// one.
  static constexpr double hopeless_ratio = 2;

  const Node& product_of(const WeightedLayer& layer) const { return graph_[layer.product]; }
  bool is_stored_sparse(const WeightedLayer& layer) const {
    return graph_[layer.source()].is_sparse();
  }
  bool is_depthwise(const WeightedLayer& layer) const {
    const Node& node = product_of(layer);
    return node.is(ops::conv) && node.rank() <= 4 && has_depthwise_weight(graph_, node);
  }

  /// Why the weight cannot be stored sparse even by force; empty if it can.
  std::string_view obstacle(const WeightedLayer& layer) const {
    if (options_.keep.contains(name_of_layer(graph_, layer))) return "it is to be kept";
    return why_never_sparse(graph_, layer);
  }

  std::string_view missing_kernel(const WeightedLayer& layer) const {
    const Node& node = product_of(layer);
    if (is_depthwise(layer)) return "it is depthwise";
    if (size_of(node.dtype) < 4) return "16-bit floats have no sparse kernel";
    if (node.is(ops::conv) && lacks_sparse_kernel(graph_, node))
      return "three spatial axes have no sparse kernel";
    return {};
  }

  bool was_tuned() const {
    const auto is_mark = [](const Graph::Property& entry) { return entry.key.view() == tuned_key; };
    return std::ranges::any_of(graph_.metadata, is_mark);
  }

  static std::string why_not_faster(const SparsityReport::Layer& line) {
    if (line.gain * (1 - LayoutChooser::least_saving) > 1)
      return "changing the layout would cost more than it saves";
    return line.zeros < 0.5 ? "too few zeros" : "the zeros save too little";
  }

  /// The layer's costs, in the best `block` for it.
  LayerChoice assess(const WeightedLayer& layer, SparsityReport::Layer& line,
                     BlockShape& block) const {
    LayerChoice choice{layer.product, product_of(layer).operands[1 - layer.side]};
    line.weight = name_of_layer(graph_, layer).view();
    line.shape = graph_[layer.operand()].shape;
    line.reason = is_stored_sparse(layer) ? "it was sparse already" : obstacle(layer);
    choice.is_settled = !line.reason.empty();
    choice.is_sparse = is_stored_sparse(layer);
    const bool is_batch = product_of(layer).is(ops::matmul) && line.shape.size() != 2;
    if (layer.is_transposed && !is_batch) line.shape = permuted(line.shape, {1, 0});
    if (choice.is_sparse) block = graph_[layer.source()].block;
    else line.zeros = fraction_of_zeros(value_of_fixed(graph_, layer.source()));
    if (is_batch || product_of(layer).is(ops::conv_transpose) || product_of(layer).size() == 0)
      return settled(choice);

    const LayerCost cost(graph_, layer, usual_extent);
    choice.dense = choice.sparse = cost.dense();
    choice.takes_nchw = has_nchw_depthwise_kernel(graph_, product_of(layer));
    choice.input_copy = choice.takes_nchw ? cost.nchw_window() : cost.input_copy();
    choice.output_copy = cost.output_copy();
    if (choice.is_sparse) {
      const Node& values = graph_[graph_[layer.source()].operands[0]];
      line.zeros = std::max(0.0, 1 - ratio(values.size(), product(line.shape)));
      choice.sparse = cost.sparse(block, values.shape[0]);
    } else if (!choice.is_settled) {
      consider(layer, line, choice, block);
    }
    line.gain = choice.dense / choice.sparse;
    return choice;
  }

  static LayerChoice settled(LayerChoice choice) {
    choice.is_settled = true;
    return choice;
  }

  static double ratio(Index part, Index whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  void consider(const WeightedLayer& layer, SparsityReport::Layer& line, LayerChoice& choice,
                BlockShape& block) const {
    if (!options_.force) line.reason = was_tuned() ? "timing left it dense" : missing_kernel(layer);
    choice.is_sparse = options_.force;
    choice.is_settled = options_.force || !line.reason.empty();
    if (!line.reason.empty()) return;

    std::vector<BlockShape> shapes(std::begin(candidate_blocks), std::end(candidate_blocks));
    if (options_.block) shapes = {*options_.block};
    const Array weight = weight_of(graph_, layer);
    std::vector<double> costs = estimate(layer, weight, shapes);
    const bool is_timed = options_.tune && missing_kernel(layer).empty() &&
                          std::ranges::min(costs) < hopeless_ratio * choice.dense;
    if (is_timed) {
      costs = measure(layer, weight, shapes);
      choice.dense = costs.back();
      costs.pop_back();
    }
    const auto best = std::ranges::min_element(costs);
    block = shapes.begin()[best - costs.begin()];
    if (missing_kernel(layer).empty()) choice.sparse = *best;
  }

  /// A symbolic size may turn out small or large, so the worse of the two counts.
  std::vector<double> estimate(const WeightedLayer& layer, const Array& weight,
                               const std::vector<BlockShape>& shapes) const {
    const LayerCost usual(graph_, layer, usual_extent);
    const LayerCost least(graph_, layer, least_extent(graph_));
    std::vector<double> costs;
    for (const BlockShape shape : shapes) {
      const Index blocks = count_stored_blocks(weight, shape);
      costs.push_back(std::max(usual.sparse(shape, blocks),
                               least.sparse(shape, blocks) / least.dense() * usual.dense()));
    }
    return costs;
  }

  /// The cost with each shape of block, and then with a dense weight.
  std::vector<double> measure(const WeightedLayer& layer, const Array& weight,
                              const std::vector<BlockShape>& shapes) const {
    std::vector<Graph> variants;
    variants.reserve(shapes.size() + 1);
    for (const BlockShape shape : shapes)
      variants.push_back(layer_alone(graph_, layer, [&](Graph& alone) {
        return sparse_param(alone, "w", SparseArray::from_dense(weight, shape));
      }));
    variants.push_back(
        layer_alone(graph_, layer, [&](Graph& alone) { return alone.param("w", weight); }));
    std::vector<double> costs = time_layers(variants);
    for (double& cost : costs) cost = std::max(cost * cycles_a_second, 1.0);
    return costs;
  }

  LayerWeights weights_;
  const Graph& graph_; ///< with its bodies opened
  Span<WeightedLayer> layers_;
  const SparsifyOptions& options_;
};

inline Graph sparsify_weights(const Graph& graph, const SparsifyOptions& options) {
  Graph result = graph;
  if (options.block || options.prune > 0 || options.tune) {
    result = LayerWeights(graph).stored_dense();
    for (Index i = result.metadata.size() - 1; i >= 0; --i)
      if (result.metadata[i].key.view() == tuned_key) result.metadata.erase(i);
  }
  if (options.prune > 0) result = Sparsifier(result, options).with_pruned_weights();
  SparsityReport report;
  const Graph dense = std::move(result);
  result = Sparsifier(dense, options).with_sparse_weights(report);
  note_dropped_weights(dense, result);
  note_unused_weights(graph, result);
  if (options.tune) result.metadata.push_back({tuned_key, "true"});
  if (options.report != nullptr) *options.report = std::move(report);
  return result;
}

} // namespace TENON_ISA

template <int Level>
Graph sparsify_at(AtLevel<Level> /*level*/, const Graph& graph, const SparsifyOptions& options) {
  return keeping_defaults(graph,
                          [&](const Graph& open) { return sparsify_weights(open, options); });
}

#ifdef TENON_SEPARATE_COMPILATION
template Graph sparsify_at(AtLevel<TENON_LEVEL>, const Graph&, const SparsifyOptions&);
#endif

} // namespace tenon::inline TENON_ABI::detail
