// A product of floats with quantised or 16-bit weights packs them at their own width.
#pragma once

#include <tenon/kernels/gemm/narrow_spec.hpp>
#include <tenon/ops/dequantize_matmul.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Reads the members of `NarrowWeights`.
struct PackNarrowStep {
  using Spec = NarrowGemmSpec;
  static constexpr std::string_view name = "pack_narrow";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct NarrowMatmulStep {
  using Spec = NarrowGemmSpec;
  static constexpr std::string_view name = "narrow_gemm";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// `spec` describes the weights, and `sources` are those with their scales and zero points.
constexpr void emit_narrow_product(Planner& planner, NodeId id, NarrowGemmSpec spec,
                                   Span<Placed> sources) {
  const Node& node = planner.graph[id];
  const Chain& chain = planner.fusion.chain(id);
  const Ints order = row_major(node.rank());
  ProductValues values{planner.value(node.operands[0], order, Fit::pitched),
                       {},
                       planner.dense(chain.bias),
                       planner.value(chain.residual, order, Fit::pitched),
                       planner.allocate(chain.last, order, Fit::pitched)};
  spec.product = {.m = node.size() / node.shape.back(),
                  .n = node.shape.back(),
                  .k = values.a.shape.back(),
                  .a_row = pitch_of(values.a, order),
                  .a_depth = 1,
                  .out_row = pitch_of(values.out, order),
                  .residual_row =
                      values.residual.has_value() ? pitch_of(values.residual, order) : 0,
                  .epilogue = chain.epilogue};
  spec = tuned(spec);
  values.b = packed_together<PackNarrowStep>(
      planner, spec, sources,
      {static_cast<Index>(spec.format), spec.block, spec.weight_depth, spec.weight_column},
      spec.packed_bytes());
  emit_product<NarrowMatmulStep>(planner, spec, values, node.size() * spec.product.k);
}

/// For a `matmul` whose chain has `half_weights`.
constexpr void lower_half_matmul(Planner& planner, NodeId id) {
  const NodeId widened = planner.fusion.chain(id).half_weights;
  Placed weights = planner.value(planner.graph[widened].operands[0]);
  if (widened != planner.graph[id].operands[1]) weights = weights.transposed({1, 0});
  emit_narrow_product(
      planner, id,
      {.format = weights.dtype == DType::f16 ? NarrowFormat::float16 : NarrowFormat::bfloat16,
       .block = weights.shape[0],
       .weight_depth = weights.strides[0],
       .weight_column = weights.strides[1]},
      {weights, Placed{}, Placed{}});
}

constexpr void lower_dequantize_matmul(Planner& planner, NodeId id) {
  using enum NarrowFormat;
  const Node& node = planner.graph[id];
  const auto how = node.attributes.as<ops::DequantizeMatmul>();
  const Index inputs = how.is_transposed ? 1 : 0;
  const bool is_packed = how.bits == int4_bits;
  const Placed weights =
      planner.value(node.operands[1], row_major(2), is_packed ? Fit::dense : Fit::any);
  Ints strides = weights.strides;
  if (is_packed) strides = {2 * weights.shape[1], 1};
  const Placed scales = planner.value(node.operands[2]);
  const Placed zeros = planner.value(node.operands[3]);
  const auto steps_of = [&](const Placed& placed) {
    return placed.rank() == 0 ? BlockSteps{}
                              : BlockSteps{placed.strides[inputs], placed.strides[1 - inputs]};
  };
  const bool is_signed = zeros.dtype == DType::i8;
  const Node& zero = planner.graph[node.operands[3]];
  const bool is_centered = is_scalar_literal(zero) &&
                           zero.element<Index>(0) == (is_signed ? 0 : Index{1} << (how.bits - 1));
  const Index depth = planner.graph[node.operands[0]].shape.back();
  const Index block = lesser(how.block, depth);
  NarrowFormat format = is_centered ? int8 : int8_offset;
  if (is_packed) format = is_centered ? int4 : int4_offset;
  if (is_packed && how.may_quantize_input && depth % nibble_step == 0 && block % nibble_step == 0)
    format = is_centered ? int4_dot : int4_dot_offset;
  emit_narrow_product(planner, id,
                      {.format = format,
                       .is_signed = is_signed,
                       .block = block,
                       .weight_depth = strides[inputs],
                       .weight_column = strides[1 - inputs],
                       .scale_steps = steps_of(scales),
                       .zero_steps = steps_of(zeros)},
                      {weights, scales, zeros});
}

constexpr bool is_kernel_dequantize_matmul(const Graph& graph, const Node& node) {
  return node.is(ops::dequantize_matmul) && node.dtype == DType::f32 && node.shape.back() > 1 &&
         graph[node.operands[1]].size() > 0;
}

inline constexpr Lowering dequantize_matmul_lowering{is_kernel_dequantize_matmul,
                                                     lower_dequantize_matmul, BiasAxis::last};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
