// How one kernel serves both paths.
//
// A kernel's extents, strides and choices are a plain literal struct, its spec. The kernel is a
// template over a holder of that spec and reads `holder.value`. A `Session` passes `Given`, whose
// value is known at run time. A `Model` passes an empty type whose `value` is `static constexpr`,
// so the compiler folds the extents, and the kernel may use them in `if constexpr`.
#pragma once

#include <type_traits>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ISA::detail {

template <class Spec> struct Given {
  const Spec& value;
};
template <class Spec> Given(const Spec&) -> Given<Spec>;

template <class Holder> inline constexpr bool is_fixed = std::is_empty_v<Holder>;

} // namespace tenon::inline TENON_ISA::detail
