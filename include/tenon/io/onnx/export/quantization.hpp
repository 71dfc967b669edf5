// Quantised operators as standard ONNX.
//
// ONNX has one node for some pairs of Tenon's, and a type for packed 4-bit weights. A graph is
// first rewritten with an operator for each such pair, which exists only to be written.
#pragma once

#include <unordered_map>

#include <tenon/io/onnx/export/window.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/quantized.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

/// Whether ONNX's operator takes these types, and ONNX Runtime has a kernel for them.
inline bool is_linear_quantization(const NodeExport& e) {
  const DType real = e.operand(1).dtype;
  const DType whole = e.operand(2).dtype;
  return (real == DType::f32 || real == DType::f16) &&
         (size_of(whole) <= 2 ||
          (whole == DType::i32 && e.node.is(ops::dequantize) && is_literal_zero(e.operand(2))));
}

/// Writes (x, scale, zero point). ONNX wants the last two in one shape.
inline Names write_with_scale(const NodeExport& e) {
  Names inputs = e.operands;
  if (!e.node.is(ops::quantize) && is_literal_zero(e.operand(2))) inputs.pop_back();
  else if (e.operand(2).rank() != e.operand(1).rank())
    inputs[2] = e.out.emit("Expand", {inputs[2], e.out.emit("Shape", {inputs[1]})});
  const auto how = e.node.attributes.as<ops::Quantization>();
  Fields fields;
  if (e.operand(1).rank() != 0) fields.push_back(int_field("axis", how.axis));
  if (how.block != 0) fields.push_back(int_field("block_size", how.block));
  return {e.out.emit(e.op_type, inputs, fields)};
}

inline Names write_linear_quantization(const NodeExport& e) {
  return is_linear_quantization(e) ? write_with_scale(e) : e.composed(e.node.op->expand);
}

/// Runtimes take one zero point for the left operand. Those of its rows go through a product with
/// ones: `(a - z) * b` is `a * b - z * (ones * b)`.
inline Vec<Var> matmul_with_one_zero_point(Span<Var> operands, Attributes /*attributes*/) {
  const Var a = operands[0];
  const Var none = a.graph().scalar(a.dtype(), 0);
  const Var whole = integer_matmul(a, operands[1], none, operands[3]);
  const Var ones = expand(a.graph().scalar(a.dtype(), 1), extent_of(a, -1));
  const Var column_sums = integer_matmul(unsqueeze(ones, {0}), operands[1], none, operands[3]);
  return {whole - cast(operands[2], DType::i32) * column_sums};
}

inline Names write_integer_matmul(const NodeExport& e) {
  if (e.operand(2).rank() != 0) return e.composed(matmul_with_one_zero_point);
  const Index rank = e.operand(3).rank();
  return rank == 0 || (rank == 1 && e.operand(1).rank() == 2) ? e.with({})
                                                              : e.composed(e.node.op->expand);
}

/// The same for the zero points of a convolution's output channels.
inline Vec<Var> conv_with_one_zero_point(Span<Var> operands, Attributes attributes) {
  Graph& graph = operands[0].graph();
  const Var none = graph.scalar(operands[1].dtype(), 0);
  const auto convolve = [&](Var weight) {
    return graph.add(ops::integer_conv, {operands[0], weight, operands[2], none},
                     attributes.as<ops::Conv>());
  };
  const Var whole = convolve(operands[1]);
  const Var window_totals = convolve(full_like(operands[1], 1));
  return {whole - along_channels(cast(operands[3], DType::i32), whole) * window_totals};
}

inline Names write_integer_conv(const NodeExport& e) {
  if (e.operand(3).rank() != 0) return e.composed(conv_with_one_zero_point);
  return e.with(conv_fields(e, e.node.attributes.as<Window>().pads));
}

/// The operands of `integer_conv`, then the bias, the factor and the zero point of `requantize`.
inline constexpr Op qlinear_conv = built_in({.name = "qlinear_conv",
                                             .min_operands = 7,
                                             .attributes = fields_of<ops::Conv>,
                                             .infer = [](Inference& in) {
                                               if (Ints shape; require_conv_shape(in, shape))
                                                 in.result(in[6].dtype, shape);
                                             }});

/// With scales of 1 for the input and the result, the weight's scale is the factor.
inline Names write_qlinear_conv(const NodeExport& e) {
  const Names& x = e.operands;
  const std::string one = e.out.constant(Array::of<float>({}, {1}));
  Names inputs{x[0], one, x[2], x[1], x[5], x[3], one, x[6]};
  if (e.operand(4).rank() != 0) inputs.push_back(x[4]);
  return {e.out.emit(e.op_type, inputs, conv_fields(e, e.node.attributes.as<Window>().pads))};
}

/// `dequantize` of packed weights, whose initializer has one of ONNX's 4-bit types. So has the zero
/// point's, unless that is the literal 0.
inline constexpr Op dequantize_int4 = built_in({.name = "dequantize_int4",
                                                .min_operands = 3,
                                                .attributes = fields_of<ops::Quantization>,
                                                .infer = [](Inference& in) {
                                                  Ints shape = in[0].shape;
                                                  shape.back() *= 2;
                                                  in.result(in[1].dtype, shape);
                                                }});

inline constexpr Export quantization_exports[] = {
    {&ops::quantize, "QuantizeLinear", 0, write_linear_quantization},
    {&ops::dequantize, "DequantizeLinear", 0, write_linear_quantization},
    {&ops::dynamic_quantize, "DynamicQuantizeLinear", 0},
    {&ops::integer_matmul, "MatMulInteger", 0, write_integer_matmul},
    {&ops::integer_conv, "ConvInteger", 0, write_integer_conv},
    {&ops::requantize, {}, 0},
    {&ops::quantized_add, {}, 0},
    {&ops::unpack_int4, {}, 0},
    {&ops::dequantize_matmul, {}, 0},
};

/// Not in the table of operators, since no saved listing may name them.
inline constexpr Export joined_exports[] = {
    {&qlinear_conv, "QLinearConv", 0, write_qlinear_conv},
    {&dequantize_int4, "DequantizeLinear", 0, write_with_scale},
};

/// A graph with its pairs of nodes joined, and its weights in their order.
class JoinedGraph {
public:
  explicit JoinedGraph(const Graph& source)
      : graph(source.empty_like()), source_(source), uses_(count_uses(source)) {
    Copier copier(source, graph);
    for (NodeId id = 0; id < source.size(); ++id) {
      if (copier.has(id)) continue;
      graph.set_origin(source[id].name);
      if (is_qlinear_conv(source[id])) copier.bind(id, join_conv(copier, source[id]));
      else if (dequantizes_int4(source[id])) copier.bind(id, join_int4(copier, source[id]));
      else copier.copy(id);
    }
    copier.copy_outputs();
    for (NodeId id = 0; id < source.size(); ++id) images.push_back(copier[id].id());
  }

  Graph graph;
  Ints images; ///< of the source's nodes
  /// ONNX's type for each weight that is written with four bits an element.
  std::unordered_map<std::string_view, int> four_bit_types;

private:
  bool is_qlinear_conv(const Node& node) const {
    if (!node.is(ops::requantize) || node.attributes.as<ops::Axis>().axis != 1) return false;
    const Node& conv = source_[node.operands[0]];
    const Node& bias = source_[node.operands[1]];
    if (!conv.is(ops::integer_conv) || uses_[node.operands[0]] != 1) return false;
    // These are the types for which ONNX Runtime has kernels.
    const DType input = source_[conv.operands[0]].dtype;
    const bool has_usual_types =
        input == node.dtype && (input == DType::u8 || source_[conv.operands[1]].dtype == DType::i8);
    return has_usual_types && source_[conv.operands[3]].rank() == 0 &&
           (is_literal_zero(bias) || (bias.dtype == DType::i32 && bias.rank() == 1));
  }

  Var join_conv(const Copier& copier, const Node& node) {
    const Node& conv = source_[node.operands[0]];
    Vec<Var> operands = copier.operands(node.operands[0]);
    for (const NodeId operand : node.operands.from(1)) operands.push_back(copier[operand]);
    graph.set_origin(conv.name);
    return graph.add(qlinear_conv, operands, conv.attributes.as<ops::Conv>());
  }

  /// Whether the node unpacks a weight that nothing else reads, for one user.
  bool unpacks_own_weight(NodeId id) const {
    if (!source_[id].is(ops::unpack_int4) || uses_[id] != 1) return false;
    const Node& weight = source_[source_[id].operands[0]];
    return weight.is(ops::param) && uses_[source_[id].operands[0]] == 1 &&
           !source_.is_overridable(weight.name);
  }

  bool dequantizes_int4(const Node& node) const {
    return node.is(ops::dequantize) && (node.dtype == DType::f32 || node.dtype == DType::f16) &&
           unpacks_own_weight(node.operands[0]) &&
           (is_literal_zero(source_[node.operands[2]]) || unpacks_own_weight(node.operands[2]));
  }

  Var join_int4(const Copier& copier, const Node& node) {
    Vec<Var> operands;
    for (NodeId operand : node.operands) {
      if (const Node& unpacked = source_[operand]; unpacked.is(ops::unpack_int4)) {
        operand = unpacked.operands[0];
        four_bit_types[source_[operand].name] = proto::four_bit_data_type(unpacked.dtype);
      }
      operands.push_back(copier[operand]);
    }
    return graph.add(dequantize_int4, operands, node.attributes.as<ops::Quantization>());
  }

  const Graph& source_;
  Ints uses_;
};

/// `write(graph, names)` once the graph's pairs are joined. `names` receives what each node's value
/// is called.
template <class Write>
proto::Graph with_pairs_joined(const Graph& graph, Vec<std::string>& names, const Write& write) {
  if (!has_quantized_nodes(graph)) return write(graph, names);
  const JoinedGraph joined(graph);
  Vec<std::string> joined_names;
  proto::Graph written = write(joined.graph, joined_names);
  for (const NodeId image : joined.images) names.push_back(joined_names[image]);
  for (proto::Tensor& weight : written.initializers) {
    const auto found = joined.four_bit_types.find(weight.name);
    if (found == joined.four_bit_types.end()) continue;
    weight.data_type = found->second;
    weight.dims.back() *= 2;
  }
  return written;
}

} // namespace tenon::inline TENON_ABI::detail::exporting
