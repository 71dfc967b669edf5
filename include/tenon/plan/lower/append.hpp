// Appending to state. Whoever holds it gives one address for the input and the output, so only the
// new rows are written; with any other addresses the result is the same.
#pragma once

#include <tenon/ops/append.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A copy of dense bytes, unless they are already there.
struct KeepStep {
  struct Spec {
    Index bytes = 0;
  };
  static constexpr std::string_view name = "keep";
  template <class Holder>
  TENON_INLINE static Status run(Holder holder, const Arguments& arguments) {
    if (arguments.operands[0] != arguments.operands[1]) [[unlikely]]
      std::memmove(arguments.operands[1], arguments.operands[0],
                   static_cast<std::size_t>(holder.value.bytes));
    return Status::ok;
  }
};

/// Where the new rows go, with their axes in the order of the operand that they come from.
constexpr Placed appended_rows(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Index kept = planner.graph[node.operands[0]].shape[0];
  const Ints order = with_outermost(node.attributes.as<ops::Axis>().axis, node.rank());
  return planner.allocate(id, row_major(node.rank()))
      .sliced(0, kept, node.shape[0] - kept)
      .transposed(inverse_permutation(order));
}

constexpr void lower_append(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed kept = planner.dense(node.operands[0]);
  planner.emit<KeepStep>({kept.bytes()}, {kept}, {planner.allocate(id, row_major(node.rank()))});
  planner.plan.steps.back().bytes = 0;
  planner.emit_copy(planner.value(node.operands[1]), appended_rows(planner, id));
}

inline constexpr Lowering append_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::append); }, lower_append};

/// An output that is kept in place holds state before any step writes it.
constexpr bool keeps_in_place(const Plan& plan) {
  for (const Step& step : plan.steps)
    if (step.kernel == kernel_id<KeepStep>) return true;
  return false;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
