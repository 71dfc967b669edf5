// Loops and branches whose shapes are static, as a declared model's are. The body's steps stand
// between two markers, and a branch is a loop of at most one trip. A `Session` runs control flow
// itself, so its plans have none.
#pragma once

#include <tenon/ops/control.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Its operands are the condition, the most trips, and the number of the trip.
struct BeginRepeatStep {
  struct Spec {
    bool while_condition_is = true;
  };
  static constexpr std::string_view name = "begin_repeat";

  template <class Holder> static Status run(Holder /*holder*/, const Arguments& /*arguments*/) {
    return Status::ok;
  }

  template <class Body>
  TENON_INLINE static void repeat(Spec spec, const void* condition, const void* trips, void* trip,
                                  const Body& body) {
    const Index most = *static_cast<const Index*>(trips);
    for (Index i = 0; i < most && *static_cast<const bool*>(condition) == spec.while_condition_is;
         ++i) {
      *static_cast<Index*>(trip) = i;
      body();
    }
  }
};

/// Lists all that the body uses from outside, so that the arena keeps it until the last trip.
struct EndRepeatStep : BeginRepeatStep {
  static constexpr std::string_view name = "end_repeat";
};

class ControlLowering {
  // First, because Clang cannot evaluate a member template that is defined after its caller.
  template <class Body>
  constexpr void repeat(BeginRepeatStep::Spec spec, const Placed& condition, const Placed& trips,
                        Span<Placed> inputs, Span<Placed> outputs, const Body& body) {
    planner_.emit<BeginRepeatStep>(spec, {condition, trips}, {trip_});
    body();
    Vec<Placed> kept{condition, trips};
    kept.append(inputs);
    kept.append(outputs);
    planner_.emit<EndRepeatStep>(spec, kept, {trip_});
  }

public:
  constexpr ControlLowering(Planner& planner, NodeId id)
      : planner_(planner), node_(planner.graph[id]) {
    for (NodeId result = id; result < id + node_.result_count; ++result) {
      if (!planner.graph[result].is_static())
        fail(node_.op->name, ": a result's size is not fixed, so it needs a Session");
      results_.push_back(
          planner.temporary(planner.graph[result].dtype, planner.graph[result].shape));
      planner.bind(result, results_.back());
    }
    trip_ = planner.temporary(DType::i64, {});
  }

  constexpr void lower_branches() {
    const Placed condition = planner_.value(node_.operands[0]);
    const Placed once = planner_.table({1});
    const Vec<Placed> inputs = operands_from(1);
    for (const int branch : {0, 1})
      repeat({branch == 0}, condition, once, inputs, results_,
             [&] { lower_subgraph(branch, inputs, results_); });
  }

  constexpr void lower_loop() {
    const Index carried = node_.attributes.integer(0);
    if (carried != node_.result_count) fail("loop: collecting items needs a Session");
    const Placed condition = planner_.temporary(DType::boolean, {});
    planner_.emit_copy(as_scalar(planner_.value(node_.operands[1])), condition);
    Vec<Placed> inputs = operands_from(1);
    inputs[0] = trip_;
    Vec<Placed> next{condition};
    for (Index i = 0; i < carried; ++i) {
      planner_.emit_copy(inputs[1 + i], results_[i]);
      inputs[1 + i] = results_[i];
      next.push_back(planner_.temporary(results_[i].dtype, results_[i].shape));
    }
    next[0].shape = output_of(planner_.graph.subgraphs(node_)[0], 0).shape;
    next[0].strides = dense_strides(next[0].shape);
    repeat({}, condition, planner_.value(node_.operands[0]), inputs, next, [&] {
      lower_subgraph(0, inputs, next);
      for (Index i = 0; i < carried; ++i) planner_.emit_copy(next[1 + i], results_[i]);
    });
  }

private:
  static constexpr Placed as_scalar(const Placed& single) {
    return {{single.offset, {}, {}}, single.storage, single.dtype};
  }

  constexpr Vec<Placed> operands_from(Index first) {
    Vec<Placed> values;
    for (const NodeId operand : node_.operands.from(first))
      values.push_back(planner_.value(operand));
    return values;
  }

  constexpr void lower_subgraph(int number, Span<Placed> inputs, Span<Placed> outputs) {
    planner_.lower_subgraph(planner_, planner_.graph.subgraphs(node_)[number], inputs, outputs);
  }

  Planner& planner_;
  const Node& node_;
  Vec<Placed> results_;
  Placed trip_;
};

inline constexpr Lowering control_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::if_else) || node.is(ops::loop); },
    [](Planner& planner, NodeId id) {
      ControlLowering lowering(planner, id);
      if (planner.graph[id].is(ops::loop)) lowering.lower_loop();
      else lowering.lower_branches();
    }};

} // namespace tenon::inline TENON_ISA::detail
