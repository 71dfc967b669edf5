// The typed form of any `Op`, for those that have no function of their own.
#pragma once

#include <tuple>

#include <tenon/expr/probe.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

template <Index... Values> struct ListAttribute {
  constexpr operator IntSpan() const { return span_of<Values...>; }
};

template <const Op& Definition, auto... Fields> struct OpBuild {
  static constexpr Vec<Var> build(auto first, auto... others) {
    const Var node = first.graph().add(Definition, {first, others...}, {Attribute(Fields)...});
    Vec<Var> results{node};
    for (Index i = 1; fault_of(node.graph()).empty() && i < node->result_count; ++i)
      results.push_back(node.result(i));
    return results;
  }
};

template <class Build, class... Signatures> constexpr Index result_count_of() {
  Graph graph;
  const Var first = build_alone<PartBuild<Build, 0>, Signatures...>(graph);
  return fault_of(graph).empty() ? first->result_count : 1;
}

} // namespace detail

/// An attribute that is a list, for `apply_op`.
template <Index... Values> inline constexpr detail::ListAttribute<Values...> list_of;

/// Applies an operator with these attributes, and has the compiler run its shape rule. Several
/// results are a tuple.
///
///     const auto [steps, last] = apply_op<ops::gru, true>(x, weight, recurrence, bias, hidden);
template <const Op& Definition, auto... Fields, detail::Typed... Xs>
constexpr auto apply_op(const Xs&... operands) {
  using Build = detail::OpBuild<Definition, Fields...>;
  if constexpr ((detail::is_invalid<Xs> || ...)) return detail::Invalid{};
  else if constexpr (constexpr Index count =
                         detail::result_count_of<Build, detail::SignatureOf<Xs>...>();
                     count == 1)
    return detail::apply_to<detail::PartBuild<Build, 0>>(operands...);
  else return detail::apply_for_parts<std::tuple, Build>(detail::all_parts<count>, operands...);
}

} // namespace tenon::inline TENON_ABI
