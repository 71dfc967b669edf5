#pragma once

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/step_bindings.hpp>

namespace tenon::inline TENON_ABI::detail {
inline namespace TENON_ISA {

template <class Kernel>
Status run_with_given_spec(const AnySpec& spec, const Arguments& arguments) {
  keep_stores();
  return Kernel::run(Given{spec.as<typename Kernel::Spec>()}, arguments);
}

} // namespace TENON_ISA

template <int Level> StepFunction step_function_at(AtLevel<Level> /*level*/, Hash kernel) {
  return [kernel]<class... Kernels>(KernelList<Kernels...>) {
    static constexpr StepFunction functions[] = {run_with_given_spec<Kernels>...};
    return functions[AllKernels::find(kernel)];
  }(AllKernels{});
}

#ifdef TENON_SEPARATE_COMPILATION
template StepFunction step_function_at(AtLevel<TENON_LEVEL>, Hash);
#endif

} // namespace tenon::inline TENON_ABI::detail
