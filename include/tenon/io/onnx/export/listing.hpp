// A graph's own nodes as JSON, which a saved file carries in its metadata.
//
// Standard operators cannot say which of them made up one attention or SiLU node, nor which
// constants were literals. The listing does, so the graph that is loaded is the one that was saved.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <tenon/io/onnx/export/table.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

template <class Write> std::string json_list(Index count, const Write& write) {
  std::string text = "[";
  for (Index i = 0; i < count; ++i) text.append(i == 0 ? "" : ",").append(write(i));
  return text + "]";
}

inline std::string list_shape(const Graph& graph, IntSpan shape) {
  return json_list(shape.size(), [&](Index i) {
    const std::string_view symbol = is_symbolic(shape[i]) ? graph.symbol_name(shape[i]) : "";
    if (symbol.empty()) return join(shape[i]);
    if (shape[i] == symbol_for(symbol)) return json_string(symbol);
    return join('[', json_string(symbol), ',', uses_of(shape[i]), ']');
  });
}

inline std::string list_graph(const Graph& graph);

/// [operator, name, ...]: then a type and shape, a type, shape and words, nothing, or operands,
/// attributes and subgraphs, for an input, a literal, a parameter or an operation.
inline std::string list_node(const Graph& graph, const Node& node) {
  std::string text = join('[', json_string(node.op->name), ',', json_string(node.name));
  if (node.is(ops::input) || node.is(ops::literal))
    text += join(',', proto::to_data_type(node.dtype), ',', list_shape(graph, node.shape));
  if (node.is(ops::literal)) text += join(',', describe(node.attributes.as<ops::Literal>().bits));
  if (node.op->kind != Op::Kind::leaf) {
    const auto attribute = [&](Index i) {
      return describe(node.attributes.list(static_cast<int>(i)));
    };
    const auto subgraph = [&](Index i) { return list_graph(graph.subgraphs(node)[i]); };
    text += join(',', describe(node.operands), ',', json_list(node.attributes.count(), attribute),
                 ',', json_list(node.subgraph_count, subgraph));
  }
  return text + ']';
}

/// [nodes, outputs].
inline std::string list_graph(const Graph& graph) {
  const auto node = [&](NodeId id) { return list_node(graph, graph[id]); };
  const auto output = [&](Index i) {
    const Graph::Output& listed = graph.outputs()[i];
    return join('[', json_string(listed.name), ',', listed.id, ',',
                list_shape(graph, listed.declared_shape), ']');
  };
  return join('[', json_list(graph.size(), node), ',', json_list(graph.outputs().size(), output),
              ']');
}

/// Builds the listed graph, whose parameters take the initializers in order. The text is not
/// trusted: every node passes its shape rule again.
class ListingReader {
public:
  ListingReader(std::string_view listing, const std::vector<proto::Tensor>& initializers)
      : in_(listing), initializers_(initializers) {}

  Graph read(int depth = 0) {
    if (depth > proto::max_nesting) in_.refuse("less deep nesting");
    Graph graph;
    Index listed = 0;
    in_.expect("[");
    in_.list("[", "]", [&] {
      read_node(graph, depth);
      if (++listed > graph.size()) in_.refuse("a new node");
    });
    graph.set_origin({});
    next().list("[", "]", [&] { read_output(graph); });
    in_.expect("]");
    return graph;
  }

  std::size_t params_read() const { return params_read_; }

private:
  Scanner& next() {
    in_.expect(",");
    return in_;
  }

  Var read_value(Graph& graph) {
    const NodeId id = in_.integer();
    if (id < 0 || id >= graph.size()) in_.refuse("an earlier node");
    return {graph, id};
  }

  Ints read_integers() {
    Ints values;
    in_.list("[", "]", [&] { values.push_back(in_.integer()); });
    return values;
  }

  /// A number, a name, or [name, uses].
  Index read_dimension(Graph& graph) {
    if (!in_.sees('[')) return in_.sees('"') ? graph.symbol(in_.string()) : in_.integer();
    in_.expect("[");
    const Index symbol = graph.symbol(in_.string());
    const Index uses = next().integer();
    if (uses < 1 || uses > use_mask) in_.refuse("the uses of a name");
    in_.expect("]");
    return with_uses(symbol, uses);
  }

  Ints read_shape(Graph& graph) {
    Ints shape;
    next().list("[", "]", [&] { shape.push_back(read_dimension(graph)); });
    return shape;
  }

  void read_output(Graph& graph) {
    in_.expect("[");
    const std::string name = in_.string();
    next();
    const Var value = read_value(graph);
    graph.output(name, value, read_shape(graph));
    in_.expect("]");
  }

  void read_node(Graph& graph, int depth) {
    in_.expect("[");
    const std::string op = in_.string();
    const std::string name = next().string();
    graph.set_origin(name);
    if (op == ops::input.name) {
      const DType dtype = proto::to_dtype(next().integer());
      graph.input(name, dtype, read_shape(graph));
    } else if (op == ops::literal.name) {
      read_literal(graph);
    } else if (op == ops::param.name) {
      if (params_read_ == initializers_.size()) in_.refuse("no more parameters");
      graph.param(name, to_stored_array(initializers_[params_read_++]));
    } else if (op != ops::result.name) {
      const Export* const entry = find_export(op);
      if (entry == nullptr) in_.refuse("a known operator");
      read_operation(graph, *entry->op, depth);
    }
    in_.expect("]");
  }

  void read_literal(Graph& graph) {
    const DType dtype = proto::to_dtype(next().integer());
    const Ints shape = read_shape(graph);
    next();
    const Ints words = read_integers();
    for (const Index word : words)
      if (word != visit_dtype(dtype, [&]<class T>(T) { return to_word(from_word<T>(word)); }))
        in_.refuse("elements of the literal's type");
    internals(graph).literal_from_words(dtype, shape, words);
  }

  static bool fits_field(std::string_view field, IntSpan words) {
    if (field.ends_with(']')) return true;
    return words.size() == 1 &&
           (!field.ends_with(':') || (words[0] >= 0 && words[0] < dtype_count));
  }

  void read_operation(Graph& graph, const Op& op, int depth) {
    Vec<Var> operands;
    next().list("[", "]", [&] { operands.push_back(read_value(graph)); });
    Ints words;
    int fields = 0;
    next().list("[", "]", [&] {
      const Ints field = read_integers();
      if (!fits_field(field_name(op, fields++), field)) in_.refuse("a valid attribute");
      words.append(encode({field}));
    });
    Vec<Graph> subgraphs;
    next().list("[", "]", [&] { subgraphs.push_back(read(depth + 1)); });
    internals(graph).add_encoded(op, operands, {words}, subgraphs);
  }

  Scanner in_;
  const std::vector<proto::Tensor>& initializers_;
  std::size_t params_read_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::exporting
