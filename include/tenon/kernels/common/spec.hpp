// How one kernel serves both paths.
//
// A kernel's extents, strides and choices are a plain literal struct, its spec. The kernel is a
// template over a holder of that spec and reads `holder.value`. A `Session` passes `Given`, whose
// value is known at run time. A `Model` passes an empty type whose `value` is `static constexpr`,
// so the compiler folds the extents, and the kernel may use them in `if constexpr`. Comments call
// the first a given spec, and the second a fixed one.
//
// The constants that tune a spec are derived in their comments, or are called estimates. An
// estimate was chosen by hand and is fitted to no one processor; the benchmark that is named beside
// it times the layers that it decides.
#pragma once

#include <type_traits>

#include <tenon/core/compiler/keep_stores.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Holds a spec that is known only at run time.
template <class Spec> struct Given {
  const Spec& value;
};
template <class Spec> Given(const Spec&) -> Given<Spec>;

/// Whether the spec is a constant, so that `Holder::value` may be read during compilation.
template <class Holder> inline constexpr bool is_fixed = std::is_empty_v<Holder>;

/// Whether a fixed spec's kernel should leave its sizes to run time, so that steps can share code.
template <class Holder>
concept SharesCode = Holder::shares_code;

template <class Holder, auto Member> struct FixedPart {
  static constexpr auto value = Holder::value.*Member;
};

/// A holder of a spec within the spec, for a kernel that calls another.
template <auto Member, class Holder> TENON_INLINE auto part_of([[maybe_unused]] Holder holder) {
  if constexpr (is_fixed<Holder>) return FixedPart<Holder, Member>{};
  else return Given{holder.value.*Member};
}

/// Calls `body.template operator()<Choice>()` with the choice that the spec's `Member` equals. A
/// fixed spec instantiates only its own.
template <auto Member, auto First, auto... Others, class Holder, class Body>
TENON_INLINE auto with_choice([[maybe_unused]] Holder holder, const Body& body) {
  if constexpr (is_fixed<Holder>) return body.template operator()<Holder::value.*Member>();
  else if constexpr (sizeof...(Others) == 0) return body.template operator()<First>();
  else if (holder.value.*Member == First) return body.template operator()<First>();
  else return with_choice<Member, Others...>(holder, body);
}

} // namespace tenon::inline TENON_ABI::detail
