#pragma once

#include <tenon/exec/loaded_plan.hpp>
#include <tenon/plan/make_plan.hpp>

namespace tenon::inline TENON_ISA::detail {

TENON_DECL Plan plan_at_run_time(Graph& graph, const KernelOptions& options) {
  return make_plan(graph, {.kernels = options, .borrows_outputs = has_fixed_sizes(graph)});
}

} // namespace tenon::inline TENON_ISA::detail
