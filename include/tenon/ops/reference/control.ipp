#pragma once

#include <tenon/ops/control.hpp>
#include <tenon/ops/reference/loop_run.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Vec<Array> evaluate_if_else(const DynamicCall& call) {
  return call.run_subgraph(single_value<bool>(call.operands[0], "the condition") ? 0 : 1,
                           call.operands.from(1));
}

TENON_DECL Vec<Array> evaluate_loop(const DynamicCall& call) {
  LoopRun loop(call.subgraphs[0], call.attributes.as<ops::Loop>().carried, call.operands,
               call.limits);
  while (loop.goes_on()) loop.run_trip(call);
  return loop.results();
}

} // namespace tenon::inline TENON_ABI::detail
