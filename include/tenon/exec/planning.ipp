#pragma once

#include <tenon/exec/loaded_plan.hpp>
#include <tenon/plan/make_plan.hpp>

namespace tenon::inline TENON_ISA::detail {

TENON_DECL Plan plan_at_run_time(Graph& graph, const PlanOptions& options) {
  return make_plan(graph, options);
}

} // namespace tenon::inline TENON_ISA::detail
