// Finds a value of the file again in a graph that has been transformed.
//
// The IR has no names for values, but a node carries that of the file's node that it came from, and
// what a rule builds is named for the node that it replaces. So a value is taken to be the same
// while that name leads to it by the same operators, and its shape has not changed.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include <tenon/io/onnx/proto/messages.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/transpose.hpp>
#include <tenon/rewrite/live_uses.hpp>

namespace tenon::inline TENON_ABI::detail::annotating {

using NameSet = std::unordered_set<std::string>;

/// For each node, a text that tells it from the others; empty if there is none. That of a weight
/// counts its uses, which changes if a pass folds it into some of them.
inline Vec<std::string> anchors_of(const Graph& graph) {
  Vec<std::string> anchors = Vec<std::string>::filled(graph.size(), {});
  std::unordered_map<std::string_view, Hash> paths[2]; // of varying nodes, and of fixed ones
  const Ints uses = count_uses(graph);
  LiveUses facts(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is(ops::param)) anchors[id] = join(node.name, " used ", uses[id]);
    if (node.name.empty() || uses[id] == 0 ||
        (node.op->kind == Op::Kind::leaf && !node.is(ops::result)))
      continue;
    Hash& path = paths[facts.is_fixed(id) ? 1 : 0][node.name];
    Hash own = mix(path, hash_text(node.op->name));
    if (node.is(ops::result)) own = mix(own, node.attributes.words);
    // Views come and go as their neighbours are simplified, and so do results that nothing reads.
    else if (!node.is(ops::reshape) && !node.is(ops::transpose)) path = own;
    anchors[id] = join(node.name, facts.is_fixed(id) ? " fixed " : " by ", own);
  }
  return anchors;
}

/// Among a graph's annotations, a node of this type stands for one anchored value.
inline constexpr std::string_view anchor_type = "Anchor";

inline proto::Node anchor_record(std::string_view value, const std::string& anchor, IntSpan shape) {
  proto::Node record;
  record.op_type = anchor_type;
  record.name = anchor;
  record.outputs.emplace_back(value);
  proto::Attribute& extents = record.attributes.emplace_back();
  extents.kind = proto::Attribute::Kind::ints;
  for (const Index extent : shape) extents.ints.push_back(is_symbolic(extent) ? unknown : extent);
  return record;
}

/// The node of `graph` for each value that `kept` has a record of, and that is still there.
inline proto::ValueNodes find_anchored(const proto::Graph& kept, const Graph& graph) {
  proto::ValueNodes found;
  std::unordered_map<std::string, NodeId> nodes;
  for (const proto::Node& record : kept.nodes) {
    if (record.op_type != anchor_type) continue;
    if (nodes.empty()) {
      const Vec<std::string> anchors = anchors_of(graph);
      for (NodeId id = 0; id < graph.size(); ++id)
        if (const auto [entry, is_new] = nodes.emplace(anchors[id], id); !is_new)
          entry->second = no_node;
    }
    const auto node = nodes.find(record.name);
    if (node != nodes.end() && node->second != no_node &&
        may_equal(graph[node->second].shape, record.attributes[0].ints))
      found.emplace(record.outputs[0], node->second);
  }
  return found;
}

/// Every name of a value that the graph or its subgraphs define.
inline void add_defined_names(const proto::Graph& graph, NameSet& names) {
  for (const proto::ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const std::string_view name : initializer_names(graph)) names.emplace(name);
  for (const proto::Node& node : graph.nodes) {
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const proto::Attribute& attribute : node.attributes)
      for (const proto::Graph& subgraph : attribute.graphs) add_defined_names(subgraph, names);
  }
  names.erase("");
}

} // namespace tenon::inline TENON_ABI::detail::annotating
