// A graph as text. Printing works during compilation too.
#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr Text literal_text(const Node& node) {
  Text text;
  for (Index i = 0; i < node.size(); ++i) {
    if (i != 0) text += ',';
    if (is_floating(node.dtype)) text += real_text(node.element<double>(i));
    else text += node.element<Index>(i);
  }
  if (node.rank() == 0) return text;
  return {'[', text, ']'};
}

constexpr Text definition_text(const Graph& graph, const Node& node) {
  if (node.is(ops::literal)) return literal_text(node);
  if (node.is(ops::input) || node.is(ops::param)) return {node.op->name, " \"", node.name, '"'};
  Text text(node.op->name, '(');
  for (Index i = 0; i < node.operands.size(); ++i)
    text += Text(i == 0 ? "%" : ", %", node.operands[i]);
  return {text, ')', attributes_text(graph, *node.op, node.attributes)};
}

constexpr void append_graph(Text& text, const Graph& graph, const Text& indent) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += Text(indent, '%', id, ": ", type_text(graph, node), " = ", definition_text(graph, node),
                 '\n');
    for (const Graph& subgraph : graph.subgraphs(node)) {
      text += Text(indent, "  subgraph\n");
      append_graph(text, subgraph, indent + "    ");
    }
  }
  for (const Graph::Output& output : graph.outputs())
    text += Text(indent, "output \"", output.name, "\" = %", output.id, '\n');
}

/// Such as `node 'layer1/conv' (conv)`, for messages.
inline std::string describe_node(std::string_view name, std::string_view op) {
  if (name.empty()) return join("an unnamed node (", op, ")");
  return join("node '", name, "' (", op, ")");
}

inline std::string describe(const Node& node) { return describe_node(node.name, node.op->name); }

} // namespace detail

/// One line for each node, and one for each output: `std::cout << to_text(graph).view()`.
constexpr Text to_text(const Graph& graph) {
  Text text;
  detail::append_graph(text, graph, {});
  return text;
}

} // namespace tenon::inline TENON_ABI
