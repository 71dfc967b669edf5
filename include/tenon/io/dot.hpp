// A graph in Graphviz's language.
#pragma once

#include <string>
#include <string_view>

#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Whatever a model's names hold stays text: Graphviz gives meaning to `"`, `\` and `&`.
inline std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"') escaped += "&quot;";
    else if (c == '\\') escaped += "\\\\";
    else if (c == '&') escaped += "&amp;";
    else escaped += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return escaped;
}

inline std::string dot_node(std::string_view id, std::string_view shape,
                            Span<std::string_view> lines) {
  std::string label;
  for (const std::string_view line : lines)
    if (!line.empty()) label += join(label.empty() ? "" : "\\n", dot_escaped(line));
  return join("  ", id, " [shape=", shape, ", label=\"", label, "\"];\n");
}

inline std::string dot_node(std::string_view id, const Graph& graph, const Node& node) {
  const Text type = type_text(graph, node);
  if (node.is(ops::literal))
    return dot_node(id, "plaintext", {node.size() <= 8 ? literal_text(node) : type});
  if (node.is(ops::input)) return dot_node(id, "ellipse", {node.name, type});
  if (node.is(ops::param)) return dot_node(id, "note", {node.name, type});
  return dot_node(
      id, "box",
      {node.op->name, node.name, attributes_text(graph, *node.op, node.attributes), type});
}

/// Identifiers start with `prefix`, which keeps those of subgraphs apart.
inline void append_dot(std::string& text, const Graph& graph, const std::string& prefix) {
  const Ints uses = count_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 && !node.is(ops::input)) continue;
    text += dot_node(join(prefix, id), graph, node);
    for (const NodeId operand : node.operands)
      text += join("  ", prefix, operand, " -> ", prefix, id, ";\n");
    for (Index i = 0; i < node.subgraph_count; ++i) {
      const std::string inner = join(prefix, id, '_', i, '_');
      text += join("  subgraph cluster_", inner, " {\n");
      append_dot(text, graph.subgraphs(node)[i], inner);
      text += join("  }\n  ", inner, "out0 -> ", prefix, id, " [style=dashed];\n");
    }
  }
  for (Index i = 0; i < graph.outputs().size(); ++i) {
    const Graph::Output& output = graph.outputs()[i];
    text += dot_node(join(prefix, "out", i), "ellipse", {output.name});
    text += join("  ", prefix, output.id, " -> ", prefix, "out", i, ";\n");
  }
}

} // namespace detail

/// The inputs and the nodes that the outputs need, with subgraphs as clusters, for Graphviz.
///
///     std::ofstream("model.dot") << to_dot(graph);
inline std::string to_dot(const Graph& graph) {
  std::string text = "digraph model {\n";
  detail::append_dot(text, graph, "n");
  return text + "}\n";
}

} // namespace tenon::inline TENON_ABI
