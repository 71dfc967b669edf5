// A recurrent layer is one product for the inputs of all its steps, then one sequential kernel.
#pragma once

#include <tenon/kernels/rowwise/recurrent_spec.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/plan/lower/matmul.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct RecurrentStep {
  using Spec = RecurrentSpec;
  static constexpr std::string_view name = "recurrent";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct RecurrentVariantStep {
  using Spec = RecurrentSpec;
  static constexpr std::string_view name = "recurrent_variant";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// The operands of both steps. The first six are those that `RecurrentPlaces` reads.
struct RecurrentSlot {
  enum : std::uint8_t { is_live = 6, peepholes, hidden, cell, hidden_product };
};

/// `at(slot)` gives the place of an operand.
template <class Places, class At> TENON_INLINE Places recurrent_places(const At& at) {
  return {at(0),
          at(1),
          at(2),
          at(3),
          at(4),
          at(5),
          at(RecurrentSlot::hidden),
          at(RecurrentSlot::cell),
          at(RecurrentSlot::hidden_product)};
}

constexpr bool accepts_recurrent(const Graph& graph, const Node& node) {
  return (is_recurrent(*node.op) || node.is(ops::onnx_recurrent)) && node.dtype == DType::f32 &&
         node.size() > 0 && graph[node.operands[0]].size() > 0;
}

constexpr CellVariant cell_variant(const ops::RecurrentVariant& layer) {
  constexpr Function functions[] = {Function::sigmoid, Function::tanh, Function::relu,
                                    Function::clip};
  CellVariant variant{layer.gates == 4 && layer.variant, static_cast<float>(layer.clip),
                      layer.rounds_state};
  CellActivation* next = variant.activations;
  for (IntSpan words = layer.activations; !words.empty();
       words = words.from(layer.words_per_activation))
    *next++ = {functions[words[0]], static_cast<float>(from_word<double>(words[1])),
               static_cast<float>(from_word<double>(words[2]))};
  return variant;
}

/// The product of `rows` dense rows and the transpose of `weights`, plus a bias, in rows `width`
/// apart. `weights` becomes its packed form if that pays over `uses` such products.
constexpr GemmSpec gate_product(Planner& planner, Index rows, Index width, Index uses,
                                Placed& weights) {
  const GemmSpec spec =
      tuned({.m = rows,
             .n = weights.shape[0],
             .k = weights.shape[1],
             .a_row = weights.shape[1],
             .a_depth = 1,
             .b_depth = weights.strides[1],
             .b_column = weights.strides[0],
             .out_row = width,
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
  const GemmSpec projection = gate_product(planner, steps * batch, width, 1, inputs.b);
  emit_product<MatmulStep>(planner, projection, inputs, inputs.out.size() * projection.k);

  const Index size = node.shape[2];
  const Index gates = width / size;
  const bool is_variant = node.is(ops::onnx_recurrent);
  ops::RecurrentVariant layer{gates,
                              node.is(ops::gru) && node.attributes.as<ops::Gru>().resets_after};
  if (is_variant) layer = node.attributes.as<ops::RecurrentVariant>();
  const bool resets_early = gates == 3 && !layer.variant;
  const Index first_gates = resets_early ? 2 : gates;
  const Placed recurrence = planner.value(node.operands[2]);
  Placed weights = recurrence.sliced(0, 0, first_gates * size);
  RecurrentSpec spec{static_cast<RecurrentCell>(first_gates), steps,
                     gate_product(planner, batch, width, steps, weights)};
  Placed candidate_weights;
  if (resets_early) {
    candidate_weights = recurrence.sliced(0, first_gates * size, size);
    spec.candidate_product = gate_product(planner, batch, width, steps, candidate_weights);
  }
  if (is_variant) spec.variant = cell_variant(layer);

  const Placed hidden = planner.allocate(id, row_major(3));
  Vec<Placed> reads{inputs.out, weights, biases.sliced(0, width, width)};
  reads.push_back(planner.dense(node.operands[4]));
  reads.push_back(planner.dense(gates == 4 ? node.operands[5] : no_node));
  reads.push_back(candidate_weights);
  reads.push_back(
      planner.dense(layer.has_lengths ? node.operands[layer.usual_operands()] : no_node));
  reads.push_back(planner.dense(layer.has_peepholes ? node.operands.back() : no_node));
  Placed cell;
  if (gates == 4) cell = planner.allocate(id + 2, row_major(2));
  const Index room = layer.rounds_state ? width + size : width;
  const Vec<Placed> writes{hidden, cell, planner.temporary(DType::f32, {batch, room})};
  const StepDetails details{
      2 * hidden.size() * width,
      greater_of(spec.product.scratch_bytes, spec.candidate_product.scratch_bytes)};
  if (is_variant) planner.emit<RecurrentVariantStep>(spec, reads, writes, details);
  else planner.emit<RecurrentStep>(spec, reads, writes, details);
  Placed last = hidden.sliced(0, steps - 1, 1);
  last.shape.erase(0);
  last.strides.erase(0);
  planner.bind(id + 1, last);
}

inline constexpr Lowering recurrent_lowering{accepts_recurrent, lower_recurrent};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
