#pragma once

#include <tenon/exec/loaded_plan.hpp>
#include <tenon/plan/lowerings.hpp>

namespace tenon::inline TENON_ISA::detail {

template <class Kernel>
Status run_with_given_spec(const AnySpec& spec, const Arguments& arguments) {
  return Kernel::run(Given{spec.as<typename Kernel::Spec>()}, arguments);
}

TENON_DECL StepFunction find_step_function(Hash kernel) {
  return [kernel]<class... Kernels>(KernelList<Kernels...>) {
    static constexpr StepFunction functions[] = {run_with_given_spec<Kernels>...};
    return functions[AllKernels::find(kernel)];
  }(AllKernels{});
}

} // namespace tenon::inline TENON_ISA::detail
