// Integer products and convolutions read and write channels-last, and claim the requantising or
// dequantising of their sums.
#pragma once

#include <tenon/kernels/integer/tuning.hpp>
#include <tenon/ops/integer_conv.hpp>
#include <tenon/plan/lower/sliding_window.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Reads the weights and their zero points.
struct PackIntegersStep {
  using Spec = IntegerSpec;
  static constexpr std::string_view name = "pack_integers";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// Its operands are those of `IntegerOperands`, in their order.
struct IntegerStep {
  using Spec = IntegerSpec;
  static constexpr std::string_view name = "integer";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// Collects the spec and the operands of an `IntegerStep`.
class IntegerLayer {
public:
  /// Places the epilogue of `chain`, with the channels last in `order`.
  constexpr IntegerLayer(Planner& planner, const Chain& chain, IntSpan order) : planner_(planner) {
    values.bias = planner.dense(chain.bias);
    values.residual = planner.value(chain.residual, order, Fit::pitched);
    if (chain.scaling != no_node) {
      const Node& node = planner.graph[chain.scaling];
      const bool requantizes = node.is(ops::requantize);
      scale_ = planner.dense(node.operands[requantizes ? 2 : 1]);
      if (requantizes) {
        values.bias = planner.dense(node.operands[1]);
        out_zero_ = planner.value(node.operands[3]);
      }
    }
    values.out = planner.allocate(chain.last, order, Fit::pitched);
    spec.types.out = values.out.dtype;
    spec.epilogue = chain.epilogue;
    spec.bias_type = values.bias.dtype;
    spec.bias_step = step_of(values.bias);
    spec.scale_step = step_of(scale_);
    spec.out_row = pitch_of(values.out, order);
    spec.residual_row = values.residual.has_value() ? pitch_of(values.residual, order) : 0;
  }

  /// Makes the input one line of `rows`, each of `depth` elements.
  constexpr void set_rows(Index rows, Index depth, Index pitch) {
    spec.in_channels = depth;
    spec.window.width = {.input = rows, .output = rows, .in_step = pitch};
  }

  /// For a node whose operands 2 and 3 are the zero points of `values.a` and `values.b`.
  constexpr void emit_product(const Node& node) {
    const Placed weight_zero = planner_.dense(node.operands[3]);
    a_zero_ = planner_.value(node.operands[2]);
    spec.types.left = values.a.dtype;
    spec.types.right = values.b.dtype;
    spec.weight_zero_step = step_of(weight_zero);
    spec.allows_winograd = planner_.options.kernels.winograd && planner_.is_constant(values.b);
    tune();
    values.b = packed_together<PackIntegersStep>(
        planner_, spec, {values.b, weight_zero},
        {static_cast<Index>(spec.method), spec.groups, spec.in_channels, spec.channel_group_step},
        spec.packed_bytes);
    emit(node.size() * spec.depth());
  }

  constexpr void emit(Index multiply_adds) {
    constexpr Index residual_slot = 6;
    planner_.emit<IntegerStep>(
        spec, {values.a, a_zero_, values.b, values.bias, scale_, out_zero_, values.residual},
        {values.out},
        {2 * multiply_adds, spec.scratch_bytes, overwrites_residual(values) ? residual_slot : -1});
  }

  IntegerSpec spec;
  ProductValues values;

private:
  constexpr void tune() {
    using enum KernelChoice::Algorithm;
    const KernelChoice& choice = planner_.choice;
    if (choice.algorithm == direct) spec.allows_winograd = false;
    spec.prefers_winograd = choice.algorithm == winograd_4;
    spec.pinned_rows = choice.block_rows;
    spec = tuned(spec);
    if (spec.method == IntegerMethod::depthwise) return;
    planner_.taken.algorithm = spec.method == IntegerMethod::winograd ? winograd_4 : direct;
    if (spec.method == IntegerMethod::product) note_blocks(planner_.taken, 0, {spec.block_rows});
  }

  static constexpr Index step_of(const Placed& dense) { return dense.size() > 1 ? 1 : 0; }

  Planner& planner_;
  Placed a_zero_;
  Placed scale_;
  Placed out_zero_;
};

constexpr void lower_integer_conv(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = channels_last(node.rank());
  const Placed input = planner.value(node.operands[0], order, Fit::pitched);
  const Placed weights = planner.value(node.operands[1]);
  IntegerLayer layer(planner, planner.fusion.chain(id), order);
  layer.values.a = input;
  layer.values.b = weights;
  IntegerSpec& spec = layer.spec;
  spec.batch = node.shape[0];
  spec.groups = node.attributes.as<ops::Conv>().groups;
  spec.in_channels = spec.in_group_step = weights.shape[1];
  spec.out_channels = node.shape[1] / spec.groups;
  spec.out_group_step = spec.residual_group_step = spec.channel_group_step = spec.out_channels;
  spec.window =
      sliding_window(node.attributes.as<Window>(), weights.shape.span().from(2), layer.values);
  spec.in_batch_step = input.strides[0];
  spec.weight_group_step = spec.out_channels * weights.strides[0];
  spec.weight_out_step = weights.strides[0];
  spec.weight_in_step = weights.strides[1];
  layer.emit_product(node);
}

/// The matrices of a batch of right operands are groups; with only one, the batch is more rows.
constexpr void lower_integer_matmul(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints a_order = row_major(planner.graph[node.operands[0]].rank());
  const Placed a = planner.value(node.operands[0], a_order, Fit::pitched);
  Placed b = planner.value(node.operands[1]);
  const Index depth = a.shape.back();
  const Index columns = node.shape.back();
  const Ints matrices{b.size() / (depth * columns), depth, columns};
  Ints strides;
  if (!reshape_strides(b.shape, b.strides, matrices, strides)) {
    b = planner.dense(node.operands[1]);
    strides = dense_strides(matrices);
  }
  IntegerLayer layer(planner, planner.fusion.chain(id), row_major(node.rank()));
  layer.values.a = a;
  layer.values.b = b;
  IntegerSpec& spec = layer.spec;
  const Index rows = a.size() / depth / matrices[0];
  layer.set_rows(rows, depth, pitch_of(a, a_order));
  spec.groups = matrices[0];
  spec.out_channels = columns;
  spec.in_group_step = rows * spec.window.width.in_step;
  spec.out_group_step = rows * spec.out_row;
  spec.residual_group_step = rows * spec.residual_row;
  spec.weight_group_step = strides[0];
  spec.weight_in_step = strides[1];
  spec.weight_out_step = strides[2];
  layer.emit_product(node);
}

/// Sums that no product claimed take the same epilogue on its own.
constexpr void lower_scaled_sums(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index axis = scaled_axis(planner.graph, node);
  Ints order;
  for (const Index other : order_like(planner.value(node.operands[0]), node.shape))
    if (other != axis) order.push_back(other);
  if (axis != any_axis) order.push_back(axis);
  const Placed sums = planner.value(node.operands[0], order, Fit::pitched);
  IntegerLayer layer(planner, {.first = id, .last = id, .scaling = id}, order);
  const Index columns = node.shape[order.back()];
  layer.values.a = sums;
  layer.set_rows(node.size() / columns, 1, pitch_of(sums, order));
  layer.spec.types.left = DType::i32;
  layer.spec.out_channels = columns;
  layer.spec = tuned(layer.spec);
  layer.emit(0);
}

constexpr bool has_both_factors(const Graph& graph, const Node& node) {
  return graph[node.operands[0]].size() > 0 && graph[node.operands[1]].size() > 0;
}

constexpr bool is_kernel_integer_conv(const Graph& graph, const Node& node) {
  return node.is(ops::integer_conv) && node.rank() <= 5 && has_both_factors(graph, node);
}

/// Zero points for each row, and batches that broadcast, are left to the expansion.
constexpr bool is_kernel_integer_matmul(const Graph& graph, const Node& node) {
  if (!node.is(ops::integer_matmul) || !has_both_factors(graph, node)) return false;
  const Node& b_zero = graph[node.operands[3]];
  const Index matrices = product(batch_shape(node.shape));
  const Index right = product(batch_shape(graph[node.operands[1]].shape));
  return graph[node.operands[2]].size() == 1 &&
         (b_zero.size() == 1 || b_zero.size() == b_zero.shape.back()) &&
         product(batch_shape(graph[node.operands[0]].shape)) == matrices &&
         (right == 1 || right == matrices);
}

inline constexpr Lowering integer_conv_lowering{is_kernel_integer_conv, lower_integer_conv,
                                                BiasAxis::channels};
inline constexpr Lowering integer_matmul_lowering{is_kernel_integer_matmul, lower_integer_matmul,
                                                  BiasAxis::last};
inline constexpr Lowering scaled_sums_lowering{[](const Graph& graph, const Node& node) {
                                                 return scales_sums(graph, node) && node.rank() > 0;
                                               },
                                               lower_scaled_sums};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
