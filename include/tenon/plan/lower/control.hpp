// Loops and branches whose shapes are static: a declared model's, and a session's.
// The body's steps stand between two markers, and a branch is a loop of at most one trip.
#pragma once

#include <tenon/plan/control_nodes.hpp>
#include <tenon/plan/lower/indexed.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Its operands are the condition, the most trips, the number of the trip, and the stacks of items,
/// which the arena must keep from the first trip on.
struct BeginRepeatStep {
  using Spec = RepeatSpec;
  static constexpr std::string_view name = begin_repeat_name;

  template <class Holder> static Status run(Holder /*holder*/, const Arguments& /*arguments*/) {
    return Status::ok;
  }
};

/// Lists all that the body uses from outside, so that the arena keeps it until the last trip.
struct EndRepeatStep : BeginRepeatStep {
  static constexpr std::string_view name = end_repeat_name;
};

class ControlLowering {
  // First, because Clang cannot evaluate a member template that is defined after its caller.
  template <class Body>
  constexpr void repeat(BeginRepeatStep::Spec spec, const Placed& condition, const Placed& trips,
                        Span<Placed> inputs, Span<Placed> outputs, const Body& body) {
    Vec<Placed> written{trip_};
    written.append(stacks_);
    planner_.emit<BeginRepeatStep>(spec, {condition, trips}, written);
    body();
    Vec<Placed> kept{condition, trips};
    kept.append(inputs);
    kept.append(outputs);
    planner_.emit<EndRepeatStep>(spec, kept, written);
  }

public:
  constexpr ControlLowering(Planner& planner, NodeId id)
      : planner_(planner), id_(id), node_(planner.graph[id]) {
    const Index given = output_count();
    const Index carried = node_.is(ops::if_else) ? given : node_.attributes.as<ops::Loop>().carried;
    for (NodeId result = id; result < id + given; ++result) {
      const Node& node = planner.graph[result];
      if (!node.is_static())
        fail(ErrorKind::unsupported, node_.op->name,
             ": a result's size is not fixed, so it needs a Session");
      if (result < id + carried) {
        results_.push_back(planner.temporary(node.dtype, node.shape));
        planner.bind(result, results_.back());
      } else {
        stacks_.push_back(planner.allocate(result, row_major(node.rank())));
      }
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
    const Index carried = results_.size();
    const Placed condition = planner_.temporary(DType::boolean, {});
    planner_.emit_copy(as_scalar(planner_.value(node_.operands[1])), condition);
    Vec<Placed> inputs = operands_from(1);
    inputs[0] = trip_;
    Vec<Placed> next{condition};
    for (Index i = 0; i < carried; ++i) {
      planner_.emit_copy(inputs[1 + i], results_[i]);
      inputs[1 + i] = results_[i];
      const Graph& body = planner_.graph.subgraphs(node_)[0];
      const bool is_unchanged = body.outputs()[1 + i].id == body.inputs()[1 + i];
      if (is_unchanged || is_scattered_in_place(body, i)) next.push_back(results_[i]);
      else next.push_back(planner_.temporary(results_[i].dtype, results_[i].shape));
    }
    next[0].shape = output_of(planner_.graph.subgraphs(node_)[0], 0).shape;
    next[0].strides = dense_strides(next[0].shape);
    Vec<Placed> outputs = next;
    for (Index i = 0; i < stacks_.size(); ++i) {
      const Node& item = output_of(planner_.graph.subgraphs(node_)[0], 1 + carried + i);
      if (!item.is_static())
        fail(ErrorKind::unsupported, "loop: an item's size is not fixed, so it needs a Session");
      outputs.push_back(planner_.temporary(item.dtype, item.shape));
    }
    repeat({}, condition, planner_.value(node_.operands[0]), inputs, next, [&] {
      lower_subgraph(0, inputs, outputs);
      for (Index i = 0; i < stacks_.size(); ++i) collect(outputs[1 + carried + i], stacks_[i]);
      for (Index i = 0; i < carried; ++i) planner_.emit_copy(next[1 + i], results_[i]);
    });
    if (!node_.is(loop_batch)) return;
    planner_.bind(id_ + output_count(), condition);
    planner_.bind(id_ + output_count() + 1, trip_);
  }

private:
  /// The results that a subgraph gives.
  constexpr Index output_count() const {
    return node_.result_count - (node_.is(loop_batch) ? 2 : 0);
  }

  /// Stores the item in this trip's row. Both are dense.
  constexpr void collect(const Placed& item, const Placed& stack) {
    if (stack.size() == 0) return;
    const Indexing row{.shape = {item.size()},
                       .value_strides = {1},
                       .index_strides = {0},
                       .data_strides = {1},
                       .axes = {{stack.shape[0], item.size()}},
                       .type = item.dtype};
    planner_.emit<ScatterStep>(indexed_spec(row, {1}), {trip_, item}, {stack});
  }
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
  NodeId id_;
  const Node& node_;
  Vec<Placed> results_; ///< but for the stacks
  Vec<Placed> stacks_;
  Placed trip_;
};

inline constexpr Lowering control_lowering{
    [](const Graph&, const Node& node) { return is_control(node); },
    [](Planner& planner, NodeId id) {
      ControlLowering lowering(planner, id);
      if (planner.graph[id].is(ops::if_else)) lowering.lower_branches();
      else lowering.lower_loop();
    }};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
