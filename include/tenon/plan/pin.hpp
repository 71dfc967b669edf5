// Keeps layers' choices of kernel in a graph's metadata, which follows it through every
// transformation and into a saved file. Each is a line: the choice, a colon, a space and the layer.
#pragma once

#include <tenon/ir/graph.hpp>
#include <tenon/plan/kernel_choice.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Its layers are names of nodes or of weights.
inline constexpr std::string_view pins_key = "tenon.pins";
/// With the name of an instruction set, the tuning that the planner follows on that. Its layers are
/// signatures.
inline constexpr std::string_view followed_key_start = "tenon.followed.";

/// Bounds the time of looking each of a plan's layers up.
inline constexpr Index most_layer_choices = 10000;

constexpr std::string_view metadata_value(const Graph& graph, std::string_view key) {
  for (const Graph::Property& property : graph.metadata)
    if (property.key.view() == key) return property.value;
  return {};
}

/// The value of that key, which is added if it is not there.
constexpr Text& metadata_entry(Graph& graph, std::string_view key) {
  for (Graph::Property& property : graph.metadata)
    if (property.key.view() == key) return property.value;
  graph.metadata.push_back({key, {}});
  return graph.metadata.back().value;
}

constexpr Text choice_line(std::string_view layer, const KernelChoice& choice) {
  return {choice_text(choice), ": ", layer, '\n'};
}

/// Checks the lines of the metadata `key`, and calls `visit(layer, choice)` with each.
template <class Visit>
constexpr void for_each_choice(std::string_view lines, std::string_view key, const Visit& visit) {
  for (Index count = 1; !lines.empty(); ++count) {
    if (count > most_layer_choices)
      fail("the model's metadata '", key, "' has choices for more than ", most_layer_choices,
           " layers");
    std::string_view line = take_until(lines, '\n');
    const KernelChoice choice = parse_choice(take_until(line, ':'), key);
    if (!line.starts_with(' '))
      fail("the model's metadata '", key, "' is damaged: line ", count, " names no layer");
    visit(line.substr(1), choice);
  }
}

/// A subgraph has no metadata of its own, so it is given its parent's choices to be planned.
constexpr Graph with_choices_of(const Graph& parent, Graph subgraph) {
  for (const Graph::Property& property : parent.metadata)
    if (property.key.view() == pins_key || property.key.view().starts_with(followed_key_start))
      metadata_entry(subgraph, property.key) = property.value;
  return subgraph;
}

/// The weight that only the node `id` reads as its second operand, or nothing.
constexpr std::string_view own_weight(const Graph& graph, NodeId id) {
  if (graph[id].operands.size() < 2 || !graph[graph[id].operands[1]].is(ops::param)) return {};
  const NodeId weight = graph[id].operands[1];
  for (NodeId other = 0; other < graph.size(); ++other)
    if (other != id && graph[other].operands.contains(weight)) return {};
  return graph[weight].name;
}

/// Adds `name` to `names` if a node has it. Folding a batch norm renames a convolution, and emitted
/// code keeps only the names of weights, so a layer's own weight is added too.
constexpr void add_layer_names(const Graph& graph, std::string_view name, Vec<Text>& names) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Graph& subgraph : graph.subgraphs(graph[id])) add_layer_names(subgraph, name, names);
    if (graph[id].name != name || graph[id].is(ops::input)) continue;
    if (names.empty()) names.push_back(name);
    const std::string_view op = graph[id].op->name;
    if (op != "conv" && op != "conv_transpose" && op != "matmul") continue;
    if (const std::string_view weight = own_weight(graph, id); !weight.empty())
      names.push_back(weight);
  }
}

} // namespace detail

/// Fixes how one layer is computed, in every `Model` and `Session` that is made of the graph, and
/// in the file that it is saved to. `layer` is the name of its weight, or that of its node as a
/// profile shows it, and must be in the graph already. A pin replaces the layer's earlier pins and
/// its tuning.
///
///     pin(g, "conv1.weight", {.algorithm = KernelChoice::Algorithm::direct});
constexpr void pin(Graph& graph, std::string_view layer, const KernelChoice& choice) {
  Vec<Text> names;
  if (!layer.empty()) detail::add_layer_names(graph, layer, names);
  if (names.empty())
    detail::fail(ErrorKind::bad_input, "pin: the model has no layer or weight '", layer, "'");
  Text lines;
  for (const Text& name : names) {
    std::string_view rest = name;
    if (detail::take_until(rest, '\n') != name.view())
      detail::fail(ErrorKind::bad_input, "pin: the name '", name, "' has a line break");
    lines += detail::choice_line(name, choice);
  }
  detail::metadata_entry(graph, detail::pins_key) += lines;
}

} // namespace tenon::inline TENON_ABI
