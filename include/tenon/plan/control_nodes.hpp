// The loops and branches that a plan can hold.
#pragma once

#include <tenon/rewrite/subgraph_operands.hpp>

namespace tenon::inline TENON_ABI::detail {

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

} // namespace tenon::inline TENON_ABI::detail
