// An operator's typed form, made from its function on `Var`s so that the two cannot differ. What
// applying it to tensors, views and graph values means is in expr/family.hpp.
#pragma once

#include <tenon/ops/operand.hpp>

namespace tenon::inline TENON_ABI {

template <Index... Extents> struct Shape;
template <Element T, Index... Extents> class Value;

namespace detail {

struct TypedFamily;
struct Invalid;

/// A tensor, a view, an expression or a graph value.
template <class X>
concept Typed = std::is_same_v<typename std::remove_cvref_t<X>::Family, TypedFamily>;

/// Whether this is what is left after a compile error; see expr/refusal.hpp.
template <class X>
inline constexpr bool is_invalid = std::is_base_of_v<Invalid, std::remove_cvref_t<X>>;

template <Index... Values> struct IndexList {
  static constexpr Index values[] = {Values..., 0};
};
template <Index... Values>
inline constexpr IntSpan span_of{IndexList<Values...>::values, sizeof...(Values)};

/// Marks a `Build` that only re-addresses its operand, so that a view gives a view.
struct ViewBuild {};
struct ComputingBuild {};

template <class> using AsVar = Var;

template <class Build, class... Xs>
concept Builds = (Typed<Xs> && ...) && requires(AsVar<Xs>... vars) { Build::build(vars...); };

/// Names no type unless `Build` takes that many operands: Clang asks before it checks constraints.
template <class Build, class... Xs>
using TypedResult = Applied<std::enable_if_t<Builds<Build, Xs...>, Build>, Xs...>;

template <class Build, class... Xs>
TENON_INLINE constexpr TypedResult<Build, Xs...> apply_typed(Xs&&... operands) {
  return FamilyOf<Xs...>::template apply<Build>(static_cast<Xs&&>(operands)...);
}

/// One result of a `Build` that gives a list of them.
template <class Build, Index Number> struct PartBuild : Build {
  static constexpr Var build(auto... operands) { return Build::build(operands...)[Number]; }
};

/// `Results` of every part of such a `Build`. A mistake is reported only once.
template <template <class...> class Results, class Build, Index... Numbers, class... Xs>
constexpr auto apply_for_parts(std::integer_sequence<Index, Numbers...> /*parts*/,
                               const Xs&... operands) {
  if constexpr (is_invalid<Applied<PartBuild<Build, 0>, const Xs&...>>)
    return Results<std::conditional_t<Numbers >= 0, Invalid, void>...>{};
  else
    return Results<Applied<PartBuild<Build, Numbers>, const Xs&...>...>{
        apply_to<PartBuild<Build, Numbers>>(operands...)...};
}

template <Index Count> inline constexpr std::make_integer_sequence<Index, Count> all_parts;

} // namespace detail
} // namespace tenon::inline TENON_ABI

/// Defines `NAME<PARAMETERS>(operands...)`, which applies the `Build` that follows. PARAMETERS is
/// in brackets.
#define TENON_TYPED_AS(NAME, PARAMETERS, ...)                                                      \
  template <TENON_UNWRAP PARAMETERS, detail::Typed... Xs>                                          \
  TENON_INLINE constexpr detail::TypedResult<__VA_ARGS__, Xs...> NAME(Xs&&... operands) {          \
    return detail::apply_to<__VA_ARGS__>(static_cast<Xs&&>(operands)...);                          \
  }                                                                                                \
  TENON_FORM(                                                                                      \
      NAME, (TENON_UNWRAP PARAMETERS, TENON_TYPE_EXPRESSION(1), class... Xs),                      \
      (TENON_TAKE_EXPRESSION(1), Xs && ... others),                                                \
      detail::apply_typed<__VA_ARGS__>(TENON_PASS_EXPRESSION(1), static_cast<Xs&&>(others)...))

#define TENON_BUILD(NAME, BASE, ...)                                                               \
  namespace detail::typed_forms {                                                                  \
  template <auto... Options> struct NAME : BASE {                                                  \
    static constexpr auto build(auto... operands)                                                  \
        -> decltype(tenon::NAME(operands..., __VA_ARGS__)) {                                       \
      return tenon::NAME(operands..., __VA_ARGS__);                                                \
    }                                                                                              \
  };                                                                                               \
  }

/// After `NAME(Var..., options...)`, defines `NAME<options...>(operands...)`:
///
///     TENON_TYPED(cumsum, (Index Axis = 0), Axis)
#define TENON_TYPED(NAME, PARAMETERS, ...)                                                         \
  TENON_BUILD(NAME, ComputingBuild, Options...)                                                    \
  TENON_TYPED_AS(NAME, PARAMETERS, detail::typed_forms::NAME<__VA_ARGS__>)

/// The same for an operator whose option is a list of numbers, such as axes or extents.
#define TENON_TYPED_LIST(NAME, BASE)                                                               \
  TENON_BUILD(NAME, BASE, span_of<Options...>)                                                     \
  TENON_TYPED_AS(NAME, (Index... List), detail::typed_forms::NAME<List...>)

/// The same for one that only re-addresses its operand.
#define TENON_TYPED_VIEW(NAME) TENON_TYPED_LIST(NAME, ViewBuild)

/// The same for an operator that has no options.
#define TENON_TYPED_PLAIN(NAME)                                                                    \
  namespace detail::typed_forms {                                                                  \
  struct NAME {                                                                                    \
    static constexpr auto build(auto... operands) -> decltype(tenon::NAME(operands...)) {          \
      return tenon::NAME(operands...);                                                             \
    }                                                                                              \
  };                                                                                               \
  }                                                                                                \
  TENON_TYPED_AS(NAME, (class = void), detail::typed_forms::NAME)
