#pragma once

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/step_bindings.hpp>
#include <tenon/kernels/rowwise/cached_attention.hpp>

namespace tenon::inline TENON_ABI::detail {
inline namespace TENON_ISA {

template <class Holder> Status CachedAttentionStep::run(Holder holder, const Arguments& arguments) {
  attend_cached(holder.value,
                {arguments.at<const float>(0), arguments.at<const float>(1),
                 arguments.at<const float>(2), *arguments.at<const CacheOperands>(3),
                 arguments.at<float>(4)},
                arguments.workers);
  return Status::ok;
}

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
