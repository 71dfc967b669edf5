#pragma once

#include <algorithm>
#include <map>

#include <tenon/ops/imported.hpp>
#include <tenon/ops/quantized.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/quantize/compare.hpp>
#include <tenon/quantize/samples.hpp>
#include <tenon/rewrite/jumps.hpp>
#include <tenon/rewrite/live_uses.hpp>

namespace tenon::inline TENON_ABI {
namespace detail::quantizing {

/// The floating-point value that each name of a node stands for.
class NamedValues {
public:
  struct Value {
    NodeId id = no_node;
    bool is_layer = false;
  };

  explicit NamedValues(const Graph& graph) {
    const Ints uses = count_uses(graph);
    LiveUses facts(graph);
    Index unnamed = 0;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (uses[id] == 0 || node.op->kind == Op::Kind::leaf || facts.is_fixed(id) ||
          !is_floating(node.dtype))
        continue;
      const bool is_look_up = node.is(ops::gather) && facts.is_fixed(node.operands[0]);
      const bool is_layer = is_product(*node.op) || node.is(ops::dequantize_matmul) ||
                            is_recurrent(node) || is_look_up;
      if (node.name.empty() && !is_layer) continue;
      Value& value = values[node.name.empty() ? join("layer ", ++unnamed) : join(node.name)];
      if (is_layer || !value.is_layer || finishes(node, value.id))
        value = {id, is_layer || value.is_layer};
    }
  }

  std::map<std::string, Value> values;

private:
  static bool is_recurrent(const Node& node) {
    return node.is(ops::rnn) || node.is(ops::gru) || node.is(ops::lstm) ||
           node.is(ops::onnx_recurrent);
  }

  /// A file's node becomes several, such as a convolution and the addition of its bias.
  static bool finishes(const Node& node, NodeId layer) {
    return node.operands.contains(layer) &&
           (node.op->function != Function::none || node.is(ops::reshape));
  }
};

/// One value in each of the two graphs.
struct Pair {
  std::string name;
  NodeId first = no_node;
  NodeId second = no_node;
};

/// A layer of one graph may be a plain node of the other: a convolution takes the name of the batch
/// norm that is folded into it.
inline std::vector<Pair> paired_layers(const Graph& first, const Graph& second) {
  const NamedValues ours(first);
  const NamedValues theirs(second);
  std::vector<Pair> pairs;
  for (const auto& [name, value] : ours.values) {
    const auto other = theirs.values.find(name);
    if (other != theirs.values.end() && (value.is_layer || other->second.is_layer) &&
        may_equal(first[value.id].shape, second[other->second.id].shape))
      pairs.push_back({name, value.id, other->second.id});
  }
  std::ranges::sort(pairs, {}, &Pair::first);
  return pairs;
}

/// For each of `wanted`, its position in `given`: by name if they are all there, or else its own.
inline Ints positions_of(Span<std::string_view> wanted, Span<std::string_view> given,
                         std::string_view kind) {
  Ints positions;
  for (const std::string_view name : wanted)
    positions.push_back(std::ranges::find(given, name) - given.begin());
  if (!positions.contains(given.size())) return positions;
  if (wanted.size() != given.size())
    fail(ErrorKind::bad_input, "the models' ", kind, " differ in their names and their number");
  return iota(0, given.size());
}

inline Vec<std::string_view> input_names(const Graph& graph) {
  Vec<std::string_view> names;
  for (const NodeId id : graph.inputs()) names.push_back(graph[id].name);
  return names;
}

inline Vec<std::string_view> output_names(const Graph& graph) {
  Vec<std::string_view> names;
  for (const Graph::Output& output : graph.outputs()) names.push_back(output.name);
  return names;
}

inline std::vector<Pair> paired_outputs(const Graph& first, const Graph& second) {
  const Ints positions = positions_of(output_names(first), output_names(second), "outputs");
  std::vector<Pair> pairs;
  for (Index i = 0; i < positions.size(); ++i)
    pairs.push_back(
        {join(first.outputs()[i].name), first.outputs()[i].id, second.outputs()[positions[i]].id});
  return pairs;
}

/// A model that was converted to 16 bits may take its inputs so.
inline Array in_precision(const Array& given, DType dtype) {
  if (given.dtype() == dtype || !is_floating(given.dtype()) || !is_floating(dtype)) return given;
  Array converted = Array::uninitialized(dtype, given.shape());
  for (Index i = 0, count = given.size(); i < count; ++i) converted.set(i, given.get<double>(i));
  return converted;
}

class Distance {
public:
  void add(const Array& first, const Array& second) {
    if (first.shape() != second.shape()) return add(0, infinity);
    const ArrayView ours = first.view();
    const ArrayView theirs = second.view();
    for (Index i = 0, count = ours.size(); i < count; ++i)
      add(ours.get<double>(i), theirs.get<double>(i));
  }

  Comparison::Difference named(const std::string& name) const {
    return {name, relative_norm(difference_squared_, value_squared_), largest_};
  }

private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  void add(double first, double second) {
    if (std::isfinite(first)) value_squared_ += first * first;
    if (first == second || (std::isnan(first) && std::isnan(second))) return;
    const double gap = std::isnan(first - second) ? infinity : std::abs(first - second);
    difference_squared_ += gap * gap;
    largest_ = greater_of(largest_, gap);
  }

  double value_squared_ = 0;
  double difference_squared_ = 0;
  double largest_ = 0;
};

/// A session whose outputs are that side of each pair.
inline Session session_for(const Graph& graph, const std::vector<Pair>& pairs, NodeId Pair::* side,
                           const SessionOptions& options) {
  Graph probed = graph.empty_like();
  Copier copier(graph, probed);
  copier.copy_inputs();
  copier.copy_needed();
  for (const Pair& pair : pairs)
    probed.output(Text("probe ", probed.outputs().size()), copier[pair.*side]);
  return Session(std::move(probed), options);
}

inline std::vector<Comparison::Difference> differences(const Graph& first, const Graph& second,
                                                       const std::vector<Pair>& pairs,
                                                       Span<Sample> samples,
                                                       const SessionOptions& options) {
  if (pairs.empty()) return {};
  const Ints sources = positions_of(input_names(second), input_names(first), "inputs");
  const Session ours = session_for(first, pairs, &Pair::first, options);
  const Session theirs = session_for(second, pairs, &Pair::second, options);
  std::vector<Distance> distances(pairs.size());
  for_each_sample(samples, [&](const Sample& sample) {
    const Vec<Array> expected = ours.run(sample.inputs);
    Vec<Array> inputs;
    for (Index i = 0; i < sources.size(); ++i)
      inputs.push_back(in_precision(sample.inputs[sources[i]], second[second.inputs()[i]].dtype));
    const Vec<Array> actual =
        with_context([] { return "the second model"; }, [&] { return theirs.run(inputs); });
    for (Index i = 0; i < expected.size(); ++i) distances.begin()[i].add(expected[i], actual[i]);
  });
  std::vector<Comparison::Difference> found;
  found.reserve(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) found.push_back(distances[i].named(pairs[i].name));
  return found;
}

} // namespace detail::quantizing

TENON_DECL Comparison compare(const Graph& first, const Graph& second, Span<Sample> samples,
                              const SessionOptions& options) {
  using namespace detail::quantizing;
  if (samples.empty()) detail::fail(ErrorKind::bad_input, "comparing needs at least one sample");
  // Looking at a layer keeps it from being fused, so the outputs come from runs of their own.
  Comparison result;
  result.outputs = differences(first, second, paired_outputs(first, second), samples, options);
  result.layers = differences(first, second, paired_layers(first, second), samples, options);
  return result;
}

} // namespace tenon::inline TENON_ABI
