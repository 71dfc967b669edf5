#pragma once

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/plan/make_plan.hpp>

namespace tenon::inline TENON_ABI::detail {

template <int Level>
Plan plan_at(AtLevel<Level> /*level*/, Graph& graph, const KernelOptions& options) {
  return make_plan(graph, {.kernels = options, .borrows_outputs = has_fixed_sizes(graph)});
}

#ifdef TENON_SEPARATE_COMPILATION
template Plan plan_at(AtLevel<TENON_LEVEL>, Graph&, const KernelOptions&);
#endif

} // namespace tenon::inline TENON_ABI::detail
