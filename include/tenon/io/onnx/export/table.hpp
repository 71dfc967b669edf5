// How each operator is saved: one entry for each. A composite that has none is saved expanded.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/export/control.hpp>
#include <tenon/io/onnx/export/elementwise.hpp>
#include <tenon/io/onnx/export/imported.hpp>
#include <tenon/io/onnx/export/indexed.hpp>
#include <tenon/io/onnx/export/linalg.hpp>
#include <tenon/io/onnx/export/ml.hpp>
#include <tenon/io/onnx/export/newer.hpp>
#include <tenon/io/onnx/export/quantization.hpp>
#include <tenon/io/onnx/export/signal.hpp>
#include <tenon/io/onnx/export/sparse.hpp>
#include <tenon/ops/batch_norm_training.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>
#include <tenon/ops/window_gradients.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline Names write_reshape(const NodeExport& e) {
  const Node& shape = e.operand(1);
  const bool has_no_zero = shape.has_integers() && !shape.traced.contains(0);
  if (has_no_zero || e.node.attributes.as<ops::Reshape>().zero_copies) return e.with({});
  return e.with({int_field("allowzero", 1)});
}

inline Names write_reshape_to_any_rank(const NodeExport& e) {
  return e.with({int_field("allowzero", 1)});
}

inline Names write_transpose(const NodeExport& e) {
  if (e.node.rank() == 0) return e.operands;
  return e.with({ints_field("perm", e.node.attributes.as<ops::Transpose>().order)});
}

inline Names write_pad(const NodeExport& e) {
  switch (e.node.attributes.as<ops::Pad>().mode) {
  case PadMode::constant: return e.with({});
  case PadMode::edge: return e.with({text_field("mode", "edge")});
  case PadMode::reflect: return e.with({text_field("mode", "reflect")});
  default: return e.with({text_field("mode", "wrap")});
  }
}

inline Names write_reduce(const NodeExport& e) {
  const Index axes = e.operand(1).size();
  if (axes == 0) return {e.operands[0]};
  return axes == unknown ? e.with({int_field("noop_with_empty_axes", 1)}) : e.with({});
}

/// ONNX Runtime refuses to reduce no bools. The extremes of no bytes, 0 and 255, mean the same.
inline Names write_extreme(const NodeExport& e) {
  if (e.node.dtype != DType::boolean) return write_reduce(e);
  NodeExport bytes = e;
  bytes.operands[0] = e.out.cast(e.operands[0], DType::boolean, DType::u8);
  return {e.out.cast(write_reduce(bytes)[0], DType::u8, DType::boolean)};
}

inline Names write_arg_reduce(const NodeExport& e) {
  return e.with({int_field("axis", e.node.attributes.as<ops::Axis>().axis),
                 int_field("select_last_index",
                           e.node.attributes.as<ops::ArgReduce>().prefers_last ? 1 : 0)});
}

/// ONNX convolves and pools only floating-point numbers, so integers go through `exact`.
inline std::string emit_windowed(const NodeExport& e, Fields fields, DType exact = DType::f64) {
  const DType dtype = e.node.dtype;
  const DType working = is_floating(dtype) ? dtype : exact;
  Names operands;
  for (const std::string& operand : e.operands)
    operands.push_back(e.out.cast(operand, dtype, working));
  return e.out.cast(e.out.emit(e.op_type, operands, std::move(fields)), working, dtype);
}

/// One slice of the padded input for each tap of the window, times that tap's weights.
inline Vec<Var> conv_as_products(Span<Var> operands, Attributes attributes) {
  const auto window = attributes.as<Window>();
  const Index groups = attributes.as<ops::Conv>().groups;
  const IntSpan kernel = operands[1].shape().from(2);
  const Var padded = pad(operands[0], window.pads_on_every_axis());
  const Index outputs = operands[1].extent(0);
  const Index inputs = operands[1].extent(1);
  const Var weights = reshape(operands[1], {groups, outputs / groups, inputs, product(kernel)});
  Graph& graph = padded.graph();
  const Var grouped = concat({extent_of(padded, 0), graph.integers({groups, inputs, -1})}, 0);

  Var total;
  Var part;
  for (Position tap(kernel); tap; ++tap) {
    part = padded;
    for (Index axis = 0; axis < window.axes(); ++axis) {
      const Index later = (kernel[axis] - 1 - tap[axis]) * window.dilations[axis];
      part = slice(part, 2 + axis, tap[axis] * window.dilations[axis], later == 0 ? to_end : -later,
                   window.strides[axis]);
    }
    const Var tap_weights = gather(weights, graph.scalar(DType::i64, tap.flat()), 3);
    const Var term = matmul(tap_weights, reshape(part, grouped));
    total = total.has_value() ? total + term : term;
  }
  const Var space = slice(shape_of(part), 0, 2);
  return {reshape(total, concat({extent_of(padded, 0), graph.integers({outputs}), space}, 0))};
}

inline Names write_conv(const NodeExport& e) {
  // Integer products are exact in every runtime, and few have a convolution of doubles.
  if (is_integer(e.node.dtype) && e.operand(1).is_static()) return e.composed(conv_as_products);
  return {emit_windowed(e, conv_fields(e, e.node.attributes.as<Window>().pads))};
}

/// Negative padding extends the result, which takes a Pad of its own.
inline Names write_conv_transpose(const NodeExport& e) {
  const auto window = e.node.attributes.as<Window>();
  if (are_within(window.pads, 0)) return {emit_windowed(e, conv_fields(e, window.pads))};
  Ints amounts;
  for (Index i = 0; i < window.pads.size(); ++i) {
    if (i % window.axes() == 0) amounts.append({0, 0});
    amounts.push_back(-window.pads[i]);
  }
  const std::string whole = emit_windowed(e, conv_fields(e, Ints::filled(window.pads.size(), 0)));
  return {e.out.emit("Pad", {whole, e.out.integers(amounts)})};
}

/// A convolution that sums over the batch as if it were the channels, with the gradient for its
/// window; strides and dilations change places.
inline Vec<Var> weight_gradient_as_conv(Span<Var> operands, Attributes attributes) {
  const auto window = attributes.as<Window>();
  const Index groups = attributes.as<ops::Conv>().groups;
  Graph& graph = operands[0].graph();
  const Index rank = operands[0].rank();
  const Ints swapped = concatenated({1, 0}, iota(2, rank));
  Var image = transpose(operands[0], swapped);
  if (groups != 1) {
    const Var batch = extent_of(image, 1);
    const Var inputs = extent_of(image, 0) / groups;
    const Var space = slice(shape_of(image), 0, 2);
    image = reshape(image, concat({graph.integers({groups}), inputs, batch, space}, 0));
    image = transpose(image, concatenated({1, 0}, iota(2, rank + 1)));
    image = reshape(image, concat({inputs, batch * groups, space}, 0));
  }
  Var taps = graph.add(ops::conv, {image, transpose(operands[1], swapped)},
                       ops::Conv{{window.dilations, window.pads, window.strides}, groups});
  for (Index axis = 2; axis < rank; ++axis)
    if (const Index size = attributes.as<ops::ConvWeightGradient>().window[axis - 2];
        taps.extent(axis) != size)
      taps = slice(taps, axis, 0, size);
  return {transpose(taps, swapped)};
}

inline Names write_conv_weight_gradient(const NodeExport& e) {
  return e.composed(weight_gradient_as_conv);
}

inline Fields pool_fields(Attributes attributes) {
  Fields fields = window_fields(attributes.as<Window>(), attributes.as<Window>().pads);
  fields.push_back(ints_field("kernel_shape", attributes.as<ops::Pool>().window));
  if (attributes.as<ops::Pool>().rounds_up) fields.push_back(int_field("ceil_mode", 1));
  return fields;
}

/// The flat position, in the whole of the first operand, of each window's largest element.
inline std::string emit_largest_positions(const NodeExport& e) {
  return e.out.emit_several("MaxPool", {e.operands[0]}, pool_fields(e.node.attributes), 2)[1];
}

inline std::string emit_flat(const NodeExport& e, const std::string& value) {
  return e.out.emit("Reshape", {value, e.out.integers({-1})});
}

inline Names write_max_pool_gradient(const NodeExport& e) {
  const std::string positions = emit_flat(e, emit_largest_positions(e));
  const std::string shape = e.out.emit("Shape", {e.operands[0]});
  const std::string gradient = emit_flat(e, e.operands[1]);
  // The operands may have been widened from the node's own type.
  const std::string zero =
      e.out.emit("CastLike", {e.out.constant(Array(DType::f32, {})), gradient});
  const std::string zeros = e.out.emit("Expand", {zero, shape});
  const std::string sums = e.out.emit("ScatterElements", {emit_flat(e, zeros), positions, gradient},
                                      combine_fields(Combine::add));
  return {e.out.emit("Reshape", {sums, shape}, {int_field("allowzero", 1)})};
}

inline Names write_max_pool_select(const NodeExport& e) {
  const std::string positions = emit_largest_positions(e);
  return {e.out.emit("Gather", {emit_flat(e, e.operands[1]), positions})};
}

inline Names write_pool(const NodeExport& e) {
  Fields fields = pool_fields(e.node.attributes);
  if (e.node.is(ops::average_pool) && e.node.attributes.as<ops::AveragePool>().counts_padding)
    fields.push_back(int_field("count_include_pad", 1));
  // ONNX Runtime makes a quantised pool of it, and then refuses that for having this attribute.
  if (std::ranges::max(e.node.attributes.as<Window>().dilations) == 1 &&
      has_quantized_nodes(e.graph))
    std::erase_if(fields, [](const proto::Attribute& field) { return field.name == "dilations"; });
  return {emit_windowed(e, fields, size_of(e.node.dtype) <= 2 ? DType::f32 : DType::f64)};
}

inline Names write_batch_norm(const NodeExport& e) {
  return e.with({float_field("epsilon", e.node.attributes.as<ops::BatchNorm>().epsilon)});
}

inline Names write_batch_norm_training(const NodeExport& e) {
  return e.with({float_field("epsilon", e.node.attributes.as<ops::BatchNorm>().epsilon),
                 float_field("momentum", e.node.attributes.as<ops::BatchNormTraining>().momentum),
                 int_field("training_mode", 1)});
}

inline Names write_layer_norm(const NodeExport& e) {
  // LayerNormalization takes its statistics in single precision.
  if (e.node.dtype == DType::f64) return e.composed(ops::layer_norm.expand);
  return e.with({int_field("axis", e.node.attributes.as<ops::Axis>().axis),
                 float_field("epsilon", e.node.attributes.as<ops::Norm>().epsilon)});
}

/// Another runtime draws from its own generator, which does not read the state.
inline Names write_random(const NodeExport& e) {
  const auto random = e.node.attributes.as<ops::Random>();
  Fields fields;
  if (random.is_seeded)
    fields.push_back(
        float_field("seed", std::bit_cast<float>(static_cast<std::uint32_t>(random.stream))));
  return {e.out.emit(random.is_normal ? "RandomNormalLike" : "RandomUniformLike", {e.operands[0]},
                     std::move(fields))};
}

inline constexpr Export tensor_exports[] = {
    {&ops::shape_of, "Shape", 0},
    {&ops::reshape, "Reshape", 0, write_reshape},
    {&ops::reshape_to_any_rank, "Reshape", 0, write_reshape_to_any_rank},
    {&ops::expand, "Expand", only_bf16},
    {&ops::transpose, "Transpose", 0, write_transpose},
    {&ops::slice, "Slice", 0},
    {&ops::concat, "Concat", 0, write_with_axis},
    {&ops::pad, "Pad", uncommon, write_pad},
    {&ops::reduce_sum, "ReduceSum", uncommon, write_reduce},
    {&ops::reduce_mean, "ReduceMean", uncommon, write_reduce},
    {&ops::reduce_prod, "ReduceProd", uncommon, write_reduce},
    {&ops::reduce_min, "ReduceMin", types(DType::bf16, DType::i16, DType::u16), write_extreme},
    {&ops::reduce_max, "ReduceMax", types(DType::bf16, DType::i16, DType::u16), write_extreme},
    {&ops::argmax, "ArgMax", uncommon, write_arg_reduce},
    {&ops::argmin, "ArgMin", uncommon, write_arg_reduce},
    {&ops::matmul, "MatMul"},
    {&ops::conv, "Conv", only_bf16, write_conv},
    {&ops::conv_transpose, "ConvTranspose", only_bf16, write_conv_transpose},
    {&ops::max_pool, "MaxPool", only_bf16, write_pool},
    {&ops::average_pool, "AveragePool", only_bf16, write_pool},
    {&ops::conv_weight_gradient, {}, only_bf16, write_conv_weight_gradient},
    {&ops::max_pool_gradient, {}, only_bf16, write_max_pool_gradient},
    {&ops::max_pool_select, {}, only_bf16, write_max_pool_select},
    {&ops::softmax, "Softmax", only_bf16, write_with_axis},
    {&ops::log_softmax, "LogSoftmax", only_bf16, write_with_axis},
    {&ops::batch_norm, "BatchNormalization", only_bf16, write_batch_norm},
    {&ops::batch_norm_training, "BatchNormalization", only_bf16, write_batch_norm_training},
    {&ops::layer_norm, "LayerNormalization", only_bf16, write_layer_norm},
    {&ops::block_sparse, {}, halves, write_block_sparse},
    {&ops::random, {}, 0, write_random},
    {&ops::rms_norm, {}, 0},
    {&ops::attention, {}, 0},
    {&ops::safe_attention, {}, 0},
};

inline constexpr Span<Export> export_tables[] = {
    entries(tensor_exports),  entries(elementwise_exports),  entries(indexed_exports),
    entries(control_exports), entries(quantization_exports), entries(linalg_exports),
    entries(ml_exports),      entries(newer_exports),        entries(signal_exports),
    entries(imported_exports)};

/// The entry of the built-in operator of that name, or null.
inline const Export* find_export(std::string_view op_name) {
  const Hash name_hash = hash_text(op_name);
  for (const Span<Export> table : export_tables)
    for (const Export& entry : table)
      if (entry.op->name_hash == name_hash) return &entry;
  return nullptr;
}

inline const Export* find_export(const Op& op) {
  for (const Export& entry : joined_exports)
    if (*entry.op == op) return &entry;
  return op.is_built_in ? find_export(op.name) : nullptr;
}

} // namespace tenon::inline TENON_ABI::detail::exporting
