// The loops and branches that a plan can hold.
#pragma once

#include <tenon/ops/indexed.hpp>
#include <tenon/ops/views.hpp>
#include <tenon/rewrite/subgraph_operands.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The steps of a body stand between two steps of these names, which have this spec.
inline constexpr std::string_view begin_repeat_name = "begin_repeat";
inline constexpr std::string_view end_repeat_name = "end_repeat";

struct RepeatSpec {
  bool while_condition_is = true;

  template <class Body>
  TENON_INLINE void repeat(const void* condition, const void* trips, void* trip,
                           const Body& body) const {
    const Index most = *static_cast<const Index*>(trips);
    for (Index i = 0; i < most && *static_cast<const bool*>(condition) == while_condition_is; ++i) {
      *static_cast<Index*>(trip) = i;
      body();
    }
  }
};

struct LoopBatch : ops::Loop {
  Index room = 0;
  TENON_ATTRIBUTES(carried, room)
};

constexpr void infer_loop_batch(Inference& in) {
  if (!infer_carried(in)) return;
  const Graph& body = in.subgraphs[0];
  for (Index i = 1 + in.attributes.as<ops::Loop>().carried; i < body.outputs().size(); ++i)
    in.result(output_of(body, i).dtype,
              concatenated({in.attributes.as<LoopBatch>().room}, output_of(body, i).shape));
  in.result(DType::boolean, {});
  in.result(DType::i64, {});
}

/// From one to `room` trips of a loop, whose items fill the first rows of stacks of that height.
/// Two more results give the last condition and the number of the last trip. It exists only for
/// plans.
inline constexpr Op loop_batch = built_in({.name = "loop_batch",
                                           .kind = Op::Kind::dynamic,
                                           .min_operands = 2,
                                           .max_operands = Op::any_number,
                                           .attributes = fields_of<LoopBatch>,
                                           .infer = infer_loop_batch});

constexpr bool is_control(const Node& node) {
  return is_loop_or_branch(*node.op) || node.is(loop_batch);
}

/// Whether the next value of carried value `i` is a scatter into it, and every plan will have read
/// the old one for the last time before that.
constexpr bool is_scattered_in_place(const Graph& body, Index i) {
  const NodeId old = body.inputs()[1 + i];
  const NodeId scatter = body.outputs()[1 + i].id;
  const Node& next = body[scatter];
  if ((!next.is(ops::scatter_nd) && !next.is(ops::scatter_elements)) || next.operands[0] != old)
    return false;
  const Ints uses = count_uses(body);
  Vec<bool> precedes = Vec<bool>::filled(body.size(), false);
  precedes[scatter] = true;
  for (NodeId id = scatter; id >= 0; --id)
    for (const NodeId operand : body[id].operands)
      precedes[operand] = precedes[operand] || precedes[id];
  // A view has the old elements themselves, and arithmetic on them may be put off to be fused.
  Vec<bool> is_view_of_old = Vec<bool>::filled(body.size(), false);
  is_view_of_old[old] = true;
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node& node = body[id];
    for (Index k = id == scatter ? 1 : 0; k < node.operands.size() && uses[id] != 0; ++k) {
      if (!is_view_of_old[node.operands[k]]) continue;
      const bool looks_up = node.is(ops::gather) && !body[node.operands[1]].is(ops::literal);
      if (id >= scatter || node.subgraph_count != 0 || (!looks_up && !precedes[id])) return false;
      is_view_of_old[id] = is_view(node) || node.op->kind == Op::Kind::composite ||
                           (node.is(ops::gather) && !looks_up) || node.is(ops::result);
    }
  }
  for (Index k = 0; k < body.outputs().size(); ++k)
    if (is_view_of_old[body.outputs()[k].id] || (body.outputs()[k].id == scatter && k != 1 + i))
      return false;
  return true;
}

} // namespace tenon::inline TENON_ABI::detail
