// `sparsify` for one instruction set, whose kernels decide what pays.
#pragma once

#include <tenon/plan/sparse/arguments.hpp>
#include <tenon/plan/sparse/planar_layers.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/keep_defaults.hpp>
#include <tenon/rewrite/sparsity/blocks.hpp>
#include <tenon/rewrite/sparsity/rules.hpp>
#include <tenon/rewrite/weight_roles.hpp>
#include <tenon/sparsify/choice.hpp>
#include <tenon/sparsify/sparsify.hpp>
#include <tenon/sparsify/time_layer.hpp>

namespace tenon::inline TENON_ABI::detail {
inline namespace TENON_ISA {

/// Marks a model whose formats were chosen by timing, so that the cost model leaves them alone.
inline constexpr std::string_view tuned_key = "tenon.sparsity_tuned";

/// The graph, followed by one execution of each body of its loops and branches, which shows the
/// products in those with the weights that they are given.
inline Graph with_bodies_opened(Graph graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node node = graph[id];
    if (!is_control(node)) continue;
    for (const Graph& body : Vec<Graph>(graph.subgraphs(node))) {
      if (!body.params().empty()) continue;
      Vec<Var> inputs;
      for (const NodeId input : body.inputs()) {
        const Index operand = inputs.size() + 1;
        const Text name = made_up_name(graph, graph.size());
        if (operand >= first_invariant_operand(node))
          inputs.push_back({graph, node.operands[operand]});
        else inputs.push_back(graph.input(name, body[input].dtype, body[input].shape));
      }
      is_accepted([&] {
        for (const Var result : inline_graph(graph, body, inputs)) graph.output("", result);
      });
    }
  }
  return graph;
}

class Sparsifier {
public:
  Sparsifier(const Graph& graph, const SparsifyOptions& options)
      : given_(graph), graph_(with_bodies_opened(graph)), options_(options),
        layers_(find_layers(graph_)), heritage_(graph_) {
    std::erase_if(layers_,
                  [&](const WeightedLayer& layer) { return layer.source() >= graph.size(); });
  }

  Graph with_dense_weights() const { return densified(given_, layers_); }

  Graph with_pruned_weights() const {
    std::vector<WeightedLayer> cut = layers_;
    std::erase_if(cut, [&](const WeightedLayer& layer) {
      return !obstacle(layer).empty() || is_stored_sparse(layer) ||
             (is_depthwise(layer) && !options_.force);
    });
    const BlockShape block = options_.block.value_or(BlockShape{4, 1});
    return with_sources(given_, cut, [&](Graph& target, std::size_t i) {
      Graph scratch;
      const Var weight =
          scratch.param("w", pruned(weight_of(graph_, cut[i]), block, options_.prune));
      const NodeId stored = as_source(graph_, cut[i], weight).id();
      return target.param(claim_name(target, cut[i], ".pruned"), value_of_fixed(scratch, stored));
    });
  }

  Graph with_sparse_weights(SparsityReport& report) const {
    Vec<LayerChoice> choices;
    std::vector<BlockShape> blocks(layers_.size());
    for (std::size_t i = 0; i < layers_.size(); ++i)
      choices.push_back(assess(layers_[i], report.layers.emplace_back(), blocks[i]));
    LayoutChooser chooser(graph_, choices);
    chooser.choose();
    double dense = 0;
    std::vector<WeightedLayer> chosen;
    std::vector<SparseArray> weights;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const LayerChoice& choice = choices[static_cast<Index>(i)];
      SparsityReport::Layer& line = report.layers[i];
      dense += choice.dense;
      if (choice.is_sparse) line.block = blocks[i];
      else if (line.reason.empty()) line.reason = why_not_faster(line);
      if (!choice.is_sparse || is_stored_sparse(layers_[i])) continue;
      chosen.push_back(layers_[i]);
      weights.push_back(SparseArray::from_dense(weight_of(graph_, layers_[i]), blocks[i]));
    }
    if (chooser.total() > 0) report.gain = dense / chooser.total();

    return store_sparse(given_, graph_, chosen, [&](Graph& target, std::size_t i) {
      const std::string_view change = is_stored_as_read(chosen[i]) ? "" : ".rearranged";
      return sparse_param(target, claim_name(target, chosen[i], change), weights[i]);
    });
  }

  void require_known(const std::string& name) const {
    for (const WeightedLayer& layer : layers_)
      if (name_of(layer) == name) return;
    fail(ErrorKind::bad_input, "no product or convolution has a weight '", name, "' to keep");
  }

private:
  /// Timings are turned into cycles, to be weighed against the estimates for changing layouts.
  static constexpr double cycles_a_second = 3e9;

  const Node& product_of(const WeightedLayer& layer) const { return graph_[layer.product]; }
  bool is_stored_sparse(const WeightedLayer& layer) const {
    return graph_[layer.source()].is_sparse();
  }
  bool is_depthwise(const WeightedLayer& layer) const {
    const Node& node = product_of(layer);
    return node.is(ops::conv) && node.rank() <= 4 && lacks_sparse_kernel(graph_, node);
  }

  std::string name_of(const WeightedLayer& layer) const {
    const std::string_view name = name_of_weight(graph_, layer.source());
    return name.empty() ? join(product_of(layer).name, ".weight") : join(name);
  }

  /// Whether the stored weight is laid out as a sparse one is, [outputs, inputs, window...].
  bool is_stored_as_read(const WeightedLayer& layer) const {
    if (!layer.is_transposed) return layer.views.size() == 1;
    return layer.views.size() == 2 && behind_transpose(graph_, layer.operand()) == layer.source();
  }

  /// A weight keeps its name only while it is the same tensor; `change` says how else it differs.
  std::string claim_name(Graph& target, const WeightedLayer& layer, std::string_view change) const {
    std::string name = name_of(layer);
    if (!graph_[layer.source()].is(ops::param)) name += join(".folded", layer.source());
    name += change;
    const auto is_taken = [&](std::string_view wanted) {
      return graph_.find(wanted) != no_node && graph_.find(wanted) != layer.source();
    };
    while (is_taken(name) || is_taken(columns_name(name)) || is_taken(row_starts_name(name)))
      name += '_';
    if (name != name_of(layer)) heritage_.pass_on(layer.source(), target, name);
    return name;
  }

  /// Why the weight cannot be stored sparse even by force; empty if it can.
  std::string_view obstacle(const WeightedLayer& layer) const {
    const Node& node = product_of(layer);
    if (std::ranges::count(options_.keep, name_of(layer)) != 0) return "it is to be kept";
    if (!is_floating(node.dtype)) return "it is not floating-point";
    if (node.is(ops::conv_transpose)) return "transposed convolutions have no sparse form";
    if (node.is(ops::matmul) && graph_[layer.operand()].rank() != 2)
      return "it is a batch of matrices";
    return {};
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
    if (line.gain > 1.25) return "changing the layout would cost more than it saves";
    return line.zeros < 0.5 ? "too few zeros" : "the zeros save too little";
  }

  /// The layer's costs, in the best `block` for it.
  LayerChoice assess(const WeightedLayer& layer, SparsityReport::Layer& line,
                     BlockShape& block) const {
    LayerChoice choice{layer.product, product_of(layer).operands[1 - layer.side]};
    line.weight = name_of(layer);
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
    choice.takes_planes = has_planar_depthwise_kernel(graph_, product_of(layer));
    choice.input_copy = choice.takes_planes ? cost.planar_window() : cost.input_copy();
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

    std::vector<BlockShape> shapes{{4, 1}, {2, 1}, {1, 1}};
    if (options_.block) shapes = {*options_.block};
    const Array weight = weight_of(graph_, layer);
    std::vector<double> costs = estimate(layer, weight, shapes);
    const bool is_timed = options_.tune && missing_kernel(layer).empty() &&
                          std::ranges::min(costs) < 2 * choice.dense;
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

  const Graph& given_;
  const Graph graph_; ///< the same with its bodies opened
  const SparsifyOptions& options_;
  std::vector<WeightedLayer> layers_;
  RoleHeritage heritage_;
};

inline void check_options(const Graph& graph, const SparsifyOptions& options) {
  if (!(options.prune >= 0 && options.prune <= 1))
    fail(ErrorKind::bad_input, "the fraction to prune must be from 0 to 1, not ", options.prune);
  if (options.block) checked_grid(DType::f32, {1, 1}, *options.block);
  const Sparsifier sparsifier(graph, options);
  for (const std::string& name : options.keep) sparsifier.require_known(name);
}

inline Graph sparsify_weights(const Graph& graph, const SparsifyOptions& options) {
  Graph result = graph;
  if (options.block || options.prune > 0 || options.tune) {
    result = Sparsifier(graph, options).with_dense_weights();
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
  check_options(graph, options);
  return keeping_defaults(graph,
                          [&](const Graph& open) { return sparsify_weights(open, options); });
}

#ifdef TENON_SEPARATE_COMPILATION
template Graph sparsify_at(AtLevel<TENON_LEVEL>, const Graph&, const SparsifyOptions&);
#endif

} // namespace tenon::inline TENON_ABI::detail
