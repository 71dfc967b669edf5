// A primitive that no kernel accepts runs on its reference loop, which for a custom operator is
// the user's kernel.
#pragma once

#include <new>

#include <tenon/eval/loop_layout.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct ReferenceStep {
  struct Spec {
    void (*loop)(const Call&) = nullptr;
    Index operands = 0;
    Index results = 0;
  };
  static constexpr std::string_view name = "reference";

  /// The first operand is a table: each array's type, rank and extents, then the attributes.
  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    keep_stores();
    const Spec& spec = holder.value;
    const Index* words = arguments.at<const Index>(0);
    auto* const views = reinterpret_cast<ArrayView*>(arguments.workers.scratch);
    for (Index i = 0; i < spec.operands + spec.results; ++i) {
      new (views + i)
          ArrayView{static_cast<DType>(words[0]), {words + 2, words[1]}, arguments.operands[1 + i]};
      words += 2 + words[1];
    }
    spec.loop({{views, spec.operands},
               {views + spec.operands, spec.results},
               {{words + 1, words[0]}},
               arguments.workers.cancellation,
               &arguments.workers});
    return Status::ok;
  }
};

constexpr void lower_to_reference(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  Ints table;
  const auto describe_array = [&](const Placed& array) {
    table.append({static_cast<Index>(array.dtype), array.rank()});
    table.append(permuted(array.shape, loop_order(*node.op, array.rank())));
  };
  Vec<Placed> reads{Placed{}};
  Vec<Placed> writes;
  Vec<IntSpan> shapes;
  for (const NodeId operand : node.operands) {
    reads.push_back(planner.value(operand, loop_order(*node.op, planner.graph[operand].rank())));
    shapes.push_back(planner.graph[operand].shape);
    describe_array(reads.back());
  }
  for (NodeId result = id; result < id + node.result_count; ++result) {
    writes.push_back(planner.allocate(result, loop_order(*node.op, planner.graph[result].rank())));
    describe_array(writes.back());
  }
  table.push_back(node.attributes.words.size());
  table.append(node.attributes.words);
  reads[0] = planner.table(table);
  const Index steps = planner.plan.steps.size();
  planner.emit<ReferenceStep>(
      {node.op->reference, node.operands.size(), writes.size()}, reads, writes,
      {.flops = node.op->flops(shapes),
       .scratch_bytes = (reads.size() + writes.size()) * Index{sizeof(ArrayView)}});
  if (planner.plan.steps.size() == steps) return; // it runs at load
  Step& step = planner.plan.steps.back();
  step.bytes = pinned_or(node.op->bytes(shapes), step.bytes - reads[0].bytes());
  if (!node.op->is_built_in) step.kernel_name = node.op->name;
}

inline constexpr Lowering reference_lowering{
    [](const Graph&, const Node& node) { return node.op->kind == Op::Kind::primitive; },
    lower_to_reference};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
