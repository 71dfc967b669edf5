// Quantising, dequantising and adding with one scale for each tensor keep their operand's order of
// axes. Max pooling of bytes is channels-last.
#pragma once

#include <tenon/kernels/integer/pass_spec.hpp>
#include <tenon/ops/dynamic_quantize.hpp>
#include <tenon/ops/quantized_add.hpp>
#include <tenon/plan/lower/pool.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Reads `a` and `b`, each with its scale and zero point, and then those of the result.
struct ByteMapStep {
  using Spec = ByteMapSpec;
  static constexpr std::string_view name = "byte_map";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// Writes a scale and a zero point.
struct ByteRangeStep {
  using Spec = ByteRangeSpec;
  static constexpr std::string_view name = "byte_range";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct BytePoolStep {
  using Spec = BytePoolSpec;
  static constexpr std::string_view name = "byte_pool";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// As `ScaledValues`.
struct PlacedBytes {
  Placed values = {};
  Placed scale = {};
  Placed zero = {};
};

constexpr void emit_byte_map(Planner& planner, const PlacedBytes& a, const PlacedBytes& b,
                             const PlacedBytes& out, const Epilogue& clamp) {
  const bool adds = b.values.has_value();
  planner.emit<ByteMapStep>(
      {out.values.size(), a.values.dtype, b.values.dtype, out.values.dtype, adds, clamp},
      {a.values, a.scale, a.zero, b.values, b.scale, b.zero, out.scale, out.zero}, {out.values},
      {.flops = out.values.size(), .overwrites = adds ? 0 : -1});
}

constexpr void lower_byte_map(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = order_like(planner.value(node.operands[0]), node.shape);
  const auto scaled = [&](const Placed& values, Index scale) {
    return PlacedBytes{values, planner.value(node.operands[scale]),
                       planner.value(node.operands[scale + 1])};
  };
  const Placed a = planner.value(node.operands[0], order);
  if (node.is(ops::dequantize))
    return emit_byte_map(planner, scaled(a, 1), {}, {planner.allocate(id, order)}, {});
  const Chain& chain = planner.fusion.chain(id);
  if (node.is(ops::quantize))
    return emit_byte_map(planner, {a}, {}, scaled(planner.allocate(chain.last, order), 1),
                         chain.epilogue);
  const PlacedBytes first = scaled(a, 1);
  const PlacedBytes second = scaled(planner.value(node.operands[3], order), 4);
  emit_byte_map(planner, first, second, scaled(planner.allocate(chain.last, order), 6),
                chain.epilogue);
}

constexpr void lower_dynamic_quantize(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = order_like(planner.value(node.operands[0]), node.shape);
  const Placed x = planner.value(node.operands[0], order);
  const PlacedBytes out{planner.allocate(id, order), planner.allocate(id + 1, {}),
                        planner.allocate(id + 2, {})};
  planner.emit<ByteRangeStep>({x.size()}, {x}, {out.scale, out.zero}, {.flops = x.size()});
  emit_byte_map(planner, {x}, {}, out, {});
}

constexpr void lower_byte_pool(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = channels_last(node.rank());
  ProductValues values;
  values.a = planner.value(node.operands[0], order, Fit::pitched);
  values.out = planner.allocate(id, order, Fit::pitched);
  const BytePoolSpec spec{describe_pool(node, values), pitch_of(values.out, order)};
  planner.emit<BytePoolStep>(spec, {values.a}, {values.out},
                             {node.size() * spec.pool.window.taps(), spec.scratch_bytes()});
}

/// Whether the node's operand 1 is one float32 scale, for bytes of the type of operand 2.
constexpr bool has_one_scale(const Graph& graph, const Node& node) {
  const Node& scale = graph[node.operands[1]];
  return scale.dtype == DType::f32 && scale.size() == 1 && is_byte(graph[node.operands[2]].dtype);
}

constexpr bool rounds_to_bytes(const Graph& graph, const Node& node) {
  if (node.is(ops::quantize)) return has_one_scale(graph, node);
  return node.is(ops::quantized_add) &&
         graph[node.operands[0]].shape == graph[node.operands[3]].shape;
}

/// Its epilogue can only clamp, so the axis does not matter.
inline constexpr Lowering quantize_lowering{rounds_to_bytes, lower_byte_map, BiasAxis::last};
inline constexpr Lowering dequantize_lowering{[](const Graph& graph, const Node& node) {
                                                return node.is(ops::dequantize) &&
                                                       has_one_scale(graph, node);
                                              },
                                              lower_byte_map};
inline constexpr Lowering dynamic_quantize_lowering{[](const Graph&, const Node& node) {
                                                      return node.is(ops::dynamic_quantize) &&
                                                             node.size() > 0;
                                                    },
                                                    lower_dynamic_quantize};
inline constexpr Lowering byte_pool_lowering{[](const Graph& graph, const Node& node) {
                                               return node.is(ops::max_pool) &&
                                                      is_byte(node.dtype) && node.rank() <= 5 &&
                                                      graph[node.operands[0]].size() > 0;
                                             },
                                             lower_byte_pool};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
