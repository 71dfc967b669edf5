// A recurrent layer is one product for the inputs of all its steps, then one sequential kernel.
#pragma once

#include <tenon/kernels/rowwise/recurrent_spec.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/plan/lower/matmul.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct RecurrentStep {
  using Spec = RecurrentSpec;
  static constexpr std::string_view name = "recurrent";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr bool accepts_recurrent(const Graph& graph, const Node& node) {
  const bool is_gru = node.is(ops::gru) && node.attributes.as<ops::Gru>().resets_after;
  return (is_gru || node.is(ops::lstm) || node.is(ops::rnn)) && node.dtype == DType::f32 &&
         node.size() > 0 && graph[node.operands[0]].size() > 0;
}

/// The product of `rows` dense rows and the transpose of `weights`, plus a bias. `weights` becomes
/// its packed form if that pays over `uses` such products.
constexpr GemmSpec gate_product(Planner& planner, Index rows, Index uses, Placed& weights) {
  const GemmSpec spec =
      tuned({.m = rows,
             .n = weights.shape[0],
             .k = weights.shape[1],
             .a_row = weights.shape[1],
             .a_depth = 1,
             .b_depth = weights.strides[1],
             .b_column = weights.strides[0],
             .out_row = weights.shape[0],
             .b_packed = planner.is_constant(weights) || rows * uses >= rows_to_repay_packing,
             .epilogue = {.bias = true}},
            DType::f32);
  if (spec.b_packed)
    weights = packed_weights<PackMatrixStep>(planner, spec, weights.transposed({1, 0}), {},
                                             spec.packed_size());
  return spec;
}

constexpr void lower_recurrent(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index steps = node.shape[0];
  const Index batch = node.shape[1];
  const Placed biases = planner.dense(node.operands[3]);
  const Index width = biases.size() / 2;

  ProductValues inputs{planner.dense(node.operands[0]),
                       planner.value(node.operands[1]),
                       biases.sliced(0, 0, width),
                       {},
                       planner.temporary(DType::f32, {steps, batch, width})};
  const GemmSpec projection = gate_product(planner, steps * batch, 1, inputs.b);
  emit_product<MatmulStep>(planner, projection, inputs, inputs.out.size() * projection.k);

  Placed weights = planner.value(node.operands[2]);
  const RecurrentSpec spec{static_cast<RecurrentCell>(width / node.shape[2]), steps,
                           gate_product(planner, batch, steps, weights)};
  const Placed hidden = planner.allocate(id, row_major(3));
  const Placed first_hidden = planner.dense(node.operands[4]);
  const Placed first_cell = planner.dense(node.is(ops::lstm) ? node.operands[5] : no_node);
  Placed cell;
  if (node.is(ops::lstm)) cell = planner.allocate(id + 2, row_major(2));
  planner.emit<RecurrentStep>(
      spec, {inputs.out, weights, biases.sliced(0, width, width), first_hidden, first_cell},
      {hidden, cell, planner.temporary(DType::f32, {batch, width})},
      {2 * hidden.size() * width, spec.product.scratch_bytes});

  Placed last = hidden.sliced(0, steps - 1, 1);
  last.shape.erase(0);
  last.strides.erase(0);
  planner.bind(id + 1, last);
}

inline constexpr Lowering recurrent_lowering{accepts_recurrent, lower_recurrent};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
