#pragma once

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/plan/make_plan.hpp>

namespace tenon::inline TENON_ABI::detail {

template <int Level>
Plan plan_at(AtLevel<Level> /*level*/, Graph& graph, const KernelOptions& options) {
  return make_plan(graph, {.kernels = options, .borrows_outputs = has_fixed_sizes(graph)});
}

template <int Level> std::string_view instruction_set_at(AtLevel<Level> /*level*/) {
  return simd::instruction_set;
}

#ifdef TENON_SEPARATE_COMPILATION
template Plan plan_at(AtLevel<TENON_LEVEL>, Graph&, const KernelOptions&);
template std::string_view instruction_set_at(AtLevel<TENON_LEVEL>);
#endif

} // namespace tenon::inline TENON_ABI::detail
