// A step of a large static plan as data: a function, which steps of one form share, and a spec.
#pragma once

#include <tenon/exec/step_bindings.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct SharedCall {
  Status (*run)(const void* spec, const Arguments&) = nullptr;
  const void* spec = nullptr;
};

template <class Kernel, class Holder>
Status run_own(const void* /*spec*/, const Arguments& arguments) {
  return Kernel::run(Holder{}, arguments);
}

template <class Form> Status run_shared_map(const void* spec, const Arguments& arguments) {
  return run_shared<Form>(*static_cast<const MapSpec*>(spec), arguments.operands,
                          arguments.operands[Form::value.program.inputs], arguments.workers);
}

template <auto Run> Status run_shared_conv(const void* spec, const Arguments& arguments) {
  Run(*static_cast<const ConvSpec*>(spec), arguments);
  return Status::ok;
}

template <class Kernel, class Holder> constexpr bool is_shared_map() {
  if constexpr (std::is_same_v<Kernel, MapStep>)
    return SharesCode<Holder> && Holder::value.kept_tiles != 0;
  else return false;
}

template <class Kernel, class Holder> constexpr bool is_shared_conv() {
  if constexpr (std::is_same_v<Kernel, ConvStep>) return !is_small_conv<Holder>;
  else return false;
}

/// The kernels that make up most of a network share their code. Any other has its own.
template <class Kernel, class Holder> consteval SharedCall shared_call() {
  if constexpr (is_shared_map<Kernel, Holder>()) {
    return {run_shared_map<SharedFormOf<Holder>>, &FusedSpec<Holder>::value};
  } else if constexpr (is_shared_conv<Kernel, Holder>()) {
    return {run_shared_conv<convolve_as<form_of(Holder::value)>>, &Holder::value};
  } else if constexpr (std::is_same_v<Kernel, PackFiltersStep>) {
    return {run_shared_conv<pack_filters_as<form_of(Holder::value).for_packing()>>, &Holder::value};
  } else {
    return {run_own<Kernel, Holder>};
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
