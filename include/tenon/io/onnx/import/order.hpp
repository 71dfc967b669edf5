// The order in which to import nodes, since files do not always list them after their inputs.
#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <tenon/io/onnx/proto/messages.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

using Names = std::vector<std::string_view>;

inline std::string_view label_of(const proto::Node& node) {
  if (node.name.empty() && !node.outputs.empty()) return node.outputs[0];
  return node.name;
}

inline Names names_read_by(const proto::Node& node);

inline void append_outer_names(const proto::Graph& graph, Names& names) {
  std::unordered_set<std::string_view> own;
  for (const auto& input : graph.inputs) own.insert(input.name);
  for (const auto& tensor : graph.initializers) own.insert(tensor.name);
  for (const auto& tensor : graph.sparse_initializers) own.insert(tensor.values.name);
  for (const proto::Node& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  for (const proto::Node& node : graph.nodes)
    for (const std::string_view name : names_read_by(node))
      if (own.insert(name).second) names.push_back(name);
  for (const auto& output : graph.outputs)
    if (own.insert(output.name).second) names.emplace_back(output.name);
}

/// The node's inputs, and what its subgraphs take from around them.
inline Names names_read_by(const proto::Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const proto::Attribute& attribute : node.attributes)
    for (const proto::Graph& graph : attribute.graphs) append_outer_names(graph, names);
  return names;
}

/// Each node after those it reads, and otherwise as in the file.
inline std::vector<const proto::Node*> sorted_nodes(const std::vector<proto::Node>& nodes) {
  enum class State : std::uint8_t { waiting, open, placed };
  struct Visit {
    std::size_t node;
    Names unchecked;
  };
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t i = 0; i < nodes.size(); ++i)
    for (const std::string& name : nodes[i].outputs)
      if (!name.empty()) producers.emplace(name, i);

  std::vector<State> states(nodes.size(), State::waiting);
  std::vector<const proto::Node*> sorted;
  std::vector<Visit> path;
  const auto open = [&](std::size_t i) {
    if (states[i] == State::open) fail("node '", label_of(nodes[i]), "' depends on itself");
    if (states[i] == State::placed) return;
    states[i] = State::open;
    path.push_back({i, names_read_by(nodes[i])});
  };
  for (std::size_t first = 0; first < nodes.size(); ++first) {
    for (open(first); !path.empty();) {
      Visit& visit = path.back();
      if (visit.unchecked.empty()) {
        states[visit.node] = State::placed;
        sorted.push_back(&nodes[visit.node]);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.unchecked.back());
      visit.unchecked.pop_back();
      if (producer != producers.end()) open(producer->second);
    }
  }
  return sorted;
}

} // namespace tenon::inline TENON_ABI::detail::importer
