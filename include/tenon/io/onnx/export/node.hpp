// What an entry of the export table is given, to write one node as standard ONNX operators.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/graph.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

/// The operator set that saved files use.
inline constexpr Index opset = 22;

using Names = std::vector<std::string>;
using Fields = std::vector<proto::Attribute>;

inline proto::Attribute field(std::string_view name, proto::Attribute::Kind kind) {
  proto::Attribute attribute;
  attribute.name = name;
  attribute.kind = kind;
  return attribute;
}

inline proto::Attribute int_field(std::string_view name, Index value) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::i);
  attribute.i = value;
  return attribute;
}

inline proto::Attribute ints_field(std::string_view name, IntSpan values) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::ints);
  attribute.ints = values;
  return attribute;
}

inline proto::Attribute float_field(std::string_view name, double value) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::f);
  attribute.f = static_cast<float>(value);
  return attribute;
}

inline proto::Attribute text_field(std::string_view name, std::string_view value) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::s);
  attribute.s = value;
  return attribute;
}

inline proto::Attribute tensor_field(std::string_view name, const Array& value) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::t);
  attribute.tensors.push_back(proto::to_tensor("", value));
  return attribute;
}

inline proto::Attribute graph_field(std::string_view name, proto::Graph value) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::g);
  attribute.graphs.push_back(std::move(value));
  return attribute;
}

inline proto::ValueInfo value_info(std::string_view name, DType dtype, const Graph& graph,
                                   IntSpan shape) {
  proto::ValueInfo info;
  info.name = name;
  info.type.kind = proto::Type::Kind::tensor;
  info.type.elem_type = proto::to_data_type(dtype);
  info.type.shape.emplace();
  for (const Index extent : shape) {
    proto::Dimension& dimension = info.type.shape->emplace_back();
    if (is_symbolic(extent)) dimension.param = graph.symbol_name(extent);
    else dimension.value = extent;
  }
  return info;
}

/// Appends nodes to the ONNX graph being written. Values are known by their names.
class Writer {
public:
  virtual Names emit_several(std::string_view op_type, Names inputs, Fields fields,
                             Index outputs) = 0;

  /// Writes the nodes that the outputs of `graph` need, reading `inputs`, and names those outputs.
  virtual Names emit_graph(const Graph& graph, const Names& inputs) = 0;

  virtual std::string constant(const Array& value) = 0;

  /// Nodes go to a new subgraph, which sees the values named so far, until `close_subgraph`.
  virtual void open_subgraph() = 0;
  virtual std::string subgraph_input(DType dtype, IntSpan shape) = 0;
  virtual void subgraph_output(const std::string& value, DType dtype, IntSpan shape) = 0;
  virtual proto::Graph close_subgraph() = 0;

  std::string emit(std::string_view op_type, Names inputs, Fields fields = {}) {
    return emit_several(op_type, std::move(inputs), std::move(fields), 1)[0];
  }

  std::string integers(IntSpan values) {
    return constant(Array::of<Index>({values.size()}, values));
  }

  std::string cast(const std::string& value, DType from, DType to) {
    return from == to ? value : emit("Cast", {value}, {int_field("to", proto::to_data_type(to))});
  }

protected:
  ~Writer() = default;
};

struct NodeExport {
  Writer& out;
  const Graph& graph;
  const Node& node;
  Names operands;
  std::string_view op_type; ///< from the table

  const Node& operand(Index i) const { return graph[node.operands[i]]; }

  /// One ONNX node with the same operands and results.
  Names as(std::string_view type, Fields fields = {}) const {
    return out.emit_several(type, operands, std::move(fields), node.result_count);
  }
  Names with(Fields fields) const { return as(op_type, std::move(fields)); }

  /// Writes what `build` makes of the operands, from other operators of the IR.
  Names composed(Vec<Var> (*build)(Span<Var>, Attributes)) const {
    Graph scratch;
    Vec<Var> values;
    Names inputs;
    for (Index i = 0; i < node.operands.size(); ++i) {
      const Node& source = operand(i);
      if (source.is(ops::literal)) {
        values.push_back(internals(scratch).copy_literal(source));
      } else {
        values.push_back(scratch.input(join(i), source.dtype, source.shape));
        inputs.push_back(operands[static_cast<std::size_t>(i)]);
      }
    }
    for (const Var result : build(values, node.attributes)) scratch.output({}, result);
    return out.emit_graph(scratch, inputs);
  }
};

/// For operators whose first attribute is an axis.
inline Names write_with_axis(const NodeExport& e) {
  return e.with({int_field("axis", e.node.attributes.as<ops::Axis>().axis)});
}

/// A set of element types.
using Types = unsigned;

template <class... DTypes> constexpr Types types(DTypes... dtypes) {
  return (0U | ... | (1U << static_cast<unsigned>(dtypes)));
}

/// Those in which ONNX defines little arithmetic, or runtimes implement little.
inline constexpr Types uncommon =
    types(DType::bf16, DType::i8, DType::i16, DType::u8, DType::u16, DType::u32, DType::boolean);
inline constexpr Types only_bf16 = types(DType::bf16);

/// How one operator is saved.
struct Export {
  const Op* op;
  std::string_view op_type = {};
  /// Operands of these types are cast to a common type that holds them, and the result back.
  Types widened = uncommon;
  /// If null, the node is one `op_type` without attributes, or without that, its expansion.
  Names (*write)(const NodeExport&) = nullptr;
};

template <Index N> constexpr Span<Export> entries(const Export (&table)[N]) { return {table, N}; }

} // namespace tenon::inline TENON_ABI::detail::exporting
