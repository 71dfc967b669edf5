// Attention reads its operands where they are, so splitting and merging heads costs no copy.
#pragma once

#include <tenon/kernels/rowwise/attention_spec.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/plan/lower/lines.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct AttentionStep {
  using Spec = AttentionSpec;
  static constexpr std::string_view name = "attention";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr bool accepts_attention(const Graph& graph, const Node& node) {
  return is_attention(*node.op) && node.dtype == DType::f32 && node.rank() <= max_line_axes + 2 &&
         graph[node.operands[1]].size() > 0;
}

constexpr void lower_attention(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index rows = node.rank() - 2;
  const IntSpan batch = node.shape.first(rows);
  const LineAxes columns{rows + 1, rows + 2};
  Vec<Placed> reads;
  for (const NodeId operand : node.operands.first(3)) {
    const Placed matrices = planner.value(operand);
    reads.push_back(matrices.broadcast_to(
        concatenated(batch, matrices.shape.span().from(matrices.rank() - 2))));
  }
  const Index queries = node.shape[rows];
  const Index keys = reads[1].shape[rows];
  for (const NodeId mask : node.operands.from(3)) {
    const Node& given = planner.graph[mask];
    if (given.dtype == DType::boolean && is_scalar_literal(given) && given.element<bool>(0)) break;
    reads.push_back(
        columns.contiguous(planner, planner.value(mask), concatenated(batch, {queries, keys})));
  }
  const Placed out = columns.allocate(planner, id, reads[0]);

  const auto strides_of = [&](Index operand) {
    return MatrixStrides{reads[operand].strides[rows], reads[operand].strides[rows + 1]};
  };
  const AttentionHead head{.queries = queries,
                           .keys = keys,
                           .depth = reads[0].shape.back(),
                           .width = node.shape.back(),
                           .query = strides_of(0),
                           .key = strides_of(1),
                           .value = strides_of(2),
                           .out_row = out.strides[rows],
                           .mask_row = reads.size() > 3 ? strides_of(3).row : 0,
                           .is_masked = reads.size() > 3,
                           .scale = static_cast<float>(node.attributes.as<ops::Attention>().scale),
                           .keep_row = reads.size() > 4 ? strides_of(4).row : 0,
                           .has_keep = reads.size() > 4,
                           .hides_at_infinity = node.operands.size() == 4,
                           .zeroes_nan_rows = node.is(ops::safe_attention)};
  Vec<IntSpan> batch_strides{out.strides.span().first(rows)};
  for (const Placed& read : reads) batch_strides.push_back(read.strides.span().first(rows));
  const AttentionSpec spec = attention_spec(head, batch, batch_strides);
  reads.resize(5);
  planner.emit<AttentionStep>(
      spec, reads, {out},
      {.flops = 2 * product(batch) * queries * keys * (head.depth + head.width),
       .scratch_bytes = spec.scratch_bytes});
}

inline constexpr Lowering attention_lowering{accepts_attention, lower_attention};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
