// Finds the type of an operator's result by running its shape rule, during compilation, on a graph
// of one operation. So typed code has no shape rules of its own.
#pragma once

#include <tenon/expr/signature.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail {

struct ProbeResult {
  std::string_view refuser;
  std::string_view fault;
  DType dtype = DType::f32;
  SmallInts shape;
  SmallInts strides; ///< of a view
  Index offset = 0;
};

template <class Build, class... Signatures> constexpr Var build_alone(Graph& graph) {
  internals(graph).record_faults();
  const Var operands[] = {graph.input(Text(graph.size()), Signatures::dtype, Signatures::shape)...};
  return build_with<Build>(operands);
}

constexpr ProbeResult probe_result(Var result) {
  return {GraphInternals::refuser(result.graph()),
          fault_of(result.graph()),
          result.dtype(),
          result.shape(),
          {},
          0};
}

/// Follows the views from the graph's input to `result`.
constexpr bool follow_views(Var result, Layout& layout) {
  return result->is(ops::input) ||
         (follow_views(result.operand(0), layout) &&
          apply_view(result.graph(), result.graph()[result.id()], layout));
}

template <class Build, class... Signatures> struct Probe {
  static constexpr ProbeResult value = [] {
    Graph graph;
    return probe_result(build_alone<Build, Signatures...>(graph));
  }();
};

template <class Build, class Signature, class Steps> struct ViewProbe {
  static constexpr ProbeResult value = [] {
    Graph graph;
    const Var result = build_alone<Build, Signature>(graph);
    Layout layout{0, Signature::shape, items_of<Steps>};
    if (fault_of(graph).empty() && !follow_views(result, layout))
      internals(graph).refuse("reshape", "a strided view needs a copy", {});
    ProbeResult found = probe_result(result);
    found.strides = layout.strides.span();
    found.offset = layout.offset;
    return found;
  }();
};

template <class Probed> struct ProbedShape {
  static constexpr SmallInts value = Probed::value.shape;
};
template <class Probed> struct ProbedStrides {
  static constexpr SmallInts value = Probed::value.strides;
};

template <class Probed>
using ProbedSignature = Of<ElementOf<Probed::value.dtype>, ListFrom<Shape, ProbedShape<Probed>>>;

template <class Probed>
inline constexpr Say<Probed::value.refuser.size() + 1> probed_refuser{Probed::value.refuser};
template <class Probed>
inline constexpr Say<Probed::value.fault.size() + 1> probed_fault{Probed::value.fault};

template <class Probed, class... Shown>
using ProbedRefusal = Refused<probed_refuser<Probed>, probed_fault<Probed>, Shown...>;

} // namespace tenon::inline TENON_ABI::detail
