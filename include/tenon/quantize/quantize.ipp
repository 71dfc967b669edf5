#pragma once

#include <algorithm>
#include <memory>
#include <tuple>

#include <tenon/eval/evaluate.hpp>
#include <tenon/quantize/activations.hpp>
#include <tenon/quantize/quantize.hpp>
#include <tenon/quantize/round_weight.hpp>
#include <tenon/rewrite/passes.hpp>
#include <tenon/rewrite/weight_roles.hpp>

namespace tenon::inline TENON_ABI {
namespace detail::quantizing {

/// The position of the first element that is NaN or infinite, or -1.
inline Index find_non_finite(const Array& array) {
  const ArrayView elements = array.view();
  for (Index i = 0, count = is_floating(array.dtype()) ? array.size() : 0; i < count; ++i)
    if (!std::isfinite(elements.get<double>(i))) return i;
  return -1;
}

inline void check_calibration(const Graph& graph, Span<Sample> samples) {
  for_each_sample(samples, [&](const Sample& sample) {
    check_inputs(graph, sample.inputs);
    bool has_elements = sample.inputs.empty();
    for (Index i = 0; i < sample.inputs.size(); ++i) {
      const Array& given = sample.inputs[i];
      has_elements = has_elements || given.size() != 0;
      if (const Index at = find_non_finite(given); at >= 0)
        fail(ErrorKind::bad_input, "input '", graph[graph.inputs()[i]].name, "' has ",
             std::isnan(given.get<double>(at)) ? "NaN" : "an infinity", " at element ", at,
             ", so it cannot calibrate");
    }
    if (!has_elements)
      fail(ErrorKind::bad_input, "input '", graph[graph.inputs()[0]].name,
           "' is empty, so it cannot calibrate");
  });
}

inline void check_options(const QuantizeOptions& options) {
  if (!options.calibration.empty() && options.weights != WeightFormat::int8)
    fail(ErrorKind::bad_input, "calibrated activations need int8 weights");
  if (options.block < 2 || options.block % 2 != 0 || !are_within({options.block}, 1))
    fail(ErrorKind::bad_input, "a block must be even and at least 2, not ", options.block);
  if (options.keep_worst < 0)
    fail(ErrorKind::bad_input, "cannot keep ", options.keep_worst, " layers");
}

/// An integer layer must have its batch norm inside it, and its clamp as one node.
inline Graph prepared_for_integers(const Graph& graph) {
  return run_passes(graph,
                    {"recognize", "algebra", "shapes", "fold-into-products", "fold-constants"});
}

class Quantizer {
public:
  Quantizer(const Graph& graph, const QuantizeOptions& options)
      : graph_(graph), options_(options), samples_(options.samples) {
    constexpr Index most_measured = 16;
    const Span<Sample> calibration = options.calibration;
    if (samples_.empty()) samples_ = calibration.first(lesser(calibration.size(), most_measured));
    round_weights();
    calibrate();
    if (options.report != nullptr || options.keep_worst > 0) measure_layers();
    if (keep_worst()) calibrate();
  }

  Graph build() {
    Graph result = graph_.empty_like();
    Copier copier(graph_, result);
    copier.copy_inputs();
    for (const NodeId id : graph_.params())
      if (graph_.is_overridable(graph_[id].name)) copier.copy(id);
    copier.for_each_needed([&](NodeId id) {
      const Node& node = graph_[id];
      if (is_quantized(id)) return copier.bind(id, stored_weight(result, id));
      if (node.op->kind == Op::Kind::leaf) return copier.bind(id, copier.copy(id));
      Vec<Var> operands;
      for (Index i = 0; i < node.operands.size(); ++i) operands.push_back(operand(copier, id, i));
      result.set_origin(node.name);
      copier.bind_results(id, results_of(internals(result).add_encoded(
                                  *node.op, operands, node.attributes, graph_.subgraphs(node))));
    });
    copier.copy_outputs();
    note_dropped_weights(graph_, result);
    return result;
  }

  /// `given` is what `graph_` was prepared from.
  QuantizeReport report(const Graph& given, const Graph& result) const {
    QuantizeReport report;
    for (const auto& entry : weights_) report.weights.push_back(entry.second.line);
    if (samples_.empty()) return report;
    tell("comparing", 0, 1);
    report.comparison = compare(given, result, samples_, options_.session);
    tell("comparing", 1, 1);
    return report;
  }

private:
  struct Weight {
    std::vector<WeightUse> uses;
    QuantizeReport::Weight line;
    std::unique_ptr<RoundedWeight> rounded = {}; ///< null if it is left as it is

    void leave(std::string_view reason) {
      rounded.reset();
      line.bytes_after = line.bytes_before;
      line.reason = reason;
    }
  };

  void tell(std::string_view stage, Index done, Index total) const {
    if (options_.progress && total != 0) options_.progress(stage, done, total);
  }

  bool is_quantized(NodeId id) const {
    const auto found = weights_.find(id);
    return found != weights_.end() && found->second.rounded != nullptr;
  }

  /// Folding adds to a weight's name, and the name that the user knows still counts.
  static bool is_called(std::string_view weight, const std::string& name) {
    return weight == name || weight.starts_with(name + ".folded");
  }

  void round_weights() {
    const WeightFinder finder(graph_);
    for (const std::string& name : options_.keep)
      if (std::ranges::none_of(finder.weights, [&](const auto& found) {
            return is_called(graph_[found.first].name, name);
          }))
        fail(ErrorKind::bad_input, "no layer has a weight '", name, "' to keep");
    tell("rounding weights", 0, std::ssize(finder.weights));
    for (const auto& [id, found] : finder.weights) {
      weights_.emplace(id, round_weight(graph_[id], found));
      tell("rounding weights", std::ssize(weights_), std::ssize(finder.weights));
    }
  }

  /// Kernels for depthwise convolutions widen before they multiply, and a table is not multiplied.
  bool could_saturate(const FoundWeight& found) const {
    if (options_.calibration.empty() || options_.uses_full_range) return false;
    return std::ranges::any_of(found.uses, [&](WeightUse use) {
      const Node& layer = graph_[use.layer];
      if (!layer.is(ops::conv)) return layer.is(ops::matmul);
      const Index groups = layer.attributes.as<ops::Conv>().groups;
      return groups != layer.shape[1] || graph_[layer.operands[1]].shape[1] != 1;
    });
  }

  Weight round_weight(const Node& node, const FoundWeight& found) const {
    const Array& value = bound_value(graph_, node);
    Weight weight{found.uses, {join(node.name), node.shape, value.bytes()}};
    if (std::ranges::any_of(options_.keep, [&](auto& name) { return is_called(node.name, name); }))
      weight.leave("it is to be kept");
    else if (graph_.is_overridable(node.name)) weight.leave("it is the default of an input");
    else if (find_non_finite(value) >= 0) weight.leave("it holds NaN or infinity");
    if (!weight.line.reason.empty()) return weight;

    weight.rounded =
        std::make_unique<RoundedWeight>(value, found.summed, options_, could_saturate(found));
    const RoundedWeight& rounded = *weight.rounded;
    weight.line.bytes_after = rounded.bytes();
    if (!std::isfinite(rounded.error())) weight.leave("it is out of the type's range");
    else if (options_.calibration.empty() && rounded.bytes() >= value.bytes())
      weight.leave("it would be no smaller");
    else weight.line.error = rounded.error();
    return weight;
  }

  bool is_integer_layer(WeightUse use, NodeId weight, LiveUses& live) const {
    const Node& layer = graph_[use.layer];
    const NodeId stored = behind_transpose(graph_, layer.operands[use.operand]);
    return (layer.is(ops::conv) || (layer.is(ops::matmul) && graph_[weight].rank() == 2)) &&
           layer.dtype == DType::f32 && use.operand == 1 && stored == weight &&
           !live.is_fixed(layer.operands[0]);
  }

  void calibrate() {
    LiveUses live(graph_);
    Ints layers;
    for (const auto& [id, weight] : weights_)
      for (const WeightUse use : weight.uses)
        if (!options_.calibration.empty() && weight.rounded && is_integer_layer(use, id, live))
          layers.push_back(use.layer);
    activations_ = std::make_unique<Activations>(graph_, layers);
    const Index total = layers.empty() ? 0 : std::ssize(options_.calibration);
    Index done = 0;
    tell("calibrating", 0, total);
    activations_->calibrate(options_.calibration, options_.session,
                            [&] { tell("calibrating", ++done, total); });
  }

  Var stored_weight(Graph& target, NodeId id) const {
    const std::string_view name = graph_[id].name;
    target.set_origin(Text(name, "/dequantize"));
    return weights_.at(id).rounded->add_to(target, [&](std::string_view suffix) {
      Text free(name, suffix);
      while (graph_.find(free) != no_node || is_output(free)) free += '_';
      // Scales follow from the weight, and are not trained.
      if (suffix == RoundedWeight::scale_suffix) target.note_weight(note::buffer, free);
      else heritage_.pass_on(id, target, free);
      return free;
    });
  }

  bool is_output(std::string_view name) const {
    return std::ranges::any_of(
        graph_.outputs(), [&](const Graph::Output& output) { return output.name.view() == name; });
  }

  /// The image of a node's operand, rounded if the node reads it so.
  Var operand(const Copier& copier, NodeId user, Index position) const {
    const NodeId id = graph_[user].operands[position];
    if (!activations_->reads_rounded(user, id)) return copier[id];
    copier.target.set_origin(Text(graph_[id].name, "/quantize"));
    return activations_->rounded(id, copier[id]);
  }

  /// The image of `view`, a view of `weight` or itself, if that were quantised.
  Var quantized_view(const Copier& copier, NodeId view, NodeId weight) const {
    if (view == weight) return stored_weight(copier.target, weight);
    return rules::with_operand(copier[view], 0,
                               quantized_view(copier, graph_[view].operands[0], weight));
  }

  /// The squared norms of what quantising one layer alone changes, and of the layer's result.
  Vec<Var> own_error(const Copier& copier, WeightUse use, NodeId weight) const {
    Vec<Var> operands = copier.operands(use.layer);
    operands[0] = operand(copier, use.layer, 0);
    operands[use.operand] = quantized_view(copier, graph_[use.layer].operands[use.operand], weight);
    const Var exact = at_least_single(copier[use.layer]);
    const Var change = at_least_single(rules::reapply(copier[use.layer], operands)) - exact;
    const Var change_squared = sum(change * change);
    return {change_squared, sum(exact * exact)};
  }

  void measure_layers() {
    std::multimap<NodeId, NodeId> weights_of_layer;
    for (const auto& [id, weight] : weights_)
      if (weight.rounded && !weight.uses.empty())
        weights_of_layer.emplace(weight.uses[0].layer, id);
    if (samples_.empty() || weights_of_layer.empty()) return;
    Ints measured;
    Graph probed = with_probes(graph_, [&](const Copier& copier, NodeId layer) {
      Vec<Var> norms;
      for (auto [next, end] = weights_of_layer.equal_range(layer); next != end; ++next) {
        measured.push_back(next->second);
        norms.append(own_error(copier, weights_.at(next->second).uses[0], next->second));
      }
      return norms;
    });
    Index done = 0;
    tell("measuring layers", 0, samples_.size());
    const Session session(std::move(probed), options_.session);
    Vec<double> totals = Vec<double>::filled(2 * measured.size(), 0);
    for_each_sample(samples_, [&](const Sample& sample) {
      const Vec<Array> norms = session.run(sample.inputs);
      for (Index i = 0; i < totals.size(); ++i) totals[i] += norms[i].get<double>(0);
      tell("measuring layers", ++done, samples_.size());
    });
    for (Index i = 0; i < measured.size(); ++i)
      weights_.at(measured[i]).line.error = relative_norm(totals[2 * i], totals[2 * i + 1]);
  }

  /// Returns whether that left any weight as it was.
  bool keep_worst() {
    std::vector<Weight*> worst;
    for (auto& entry : weights_)
      if (entry.second.rounded) worst.push_back(&entry.second);
    std::ranges::sort(worst, std::greater(), [](const Weight* weight) {
      return std::tie(weight->line.error, weight->line.name);
    });
    worst.resize(lesser(worst.size(), static_cast<std::size_t>(options_.keep_worst)));
    for (Weight* const weight : worst) weight->leave("its error is among the largest");
    return !worst.empty();
  }

  const Graph& graph_;
  const QuantizeOptions& options_;
  Span<Sample> samples_;
  std::map<NodeId, Weight> weights_;
  std::unique_ptr<Activations> activations_;
  RoleHeritage heritage_{graph_};
};

} // namespace detail::quantizing

TENON_DECL Graph quantize(const Graph& graph, const QuantizeOptions& options) {
  using namespace detail::quantizing;
  check_options(options);
  check_calibration(graph, options.calibration);
  const Graph prepared = options.calibration.empty() ? graph : prepared_for_integers(graph);
  Quantizer quantizer(prepared, options);
  Graph result = quantizer.build();
  if (options.report != nullptr) *options.report = quantizer.report(graph, result);
  return result;
}

} // namespace tenon::inline TENON_ABI
