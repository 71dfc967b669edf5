// An ensemble of decision trees is checked and packed once, and is then one kernel.
#pragma once

#include <tenon/kernels/trees/spec.hpp>
#include <tenon/ops/tree_ensemble.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PackTreesStep {
  using Spec = TreeSpec;
  static constexpr std::string_view name = "pack_trees";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct TreesStep {
  using Spec = TreeSpec;
  static constexpr std::string_view name = "trees";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr TreeSpec tree_spec(const Graph& graph, const Node& node) {
  const auto shape = [&](Index operand) { return graph[node.operands[operand]].shape; };
  return {.type = node.dtype,
          .aggregate = reduction_of(node.attributes.as<ops::TreeEnsemble>().aggregate),
          .rows = shape(0)[0],
          .features = shape(0)[1],
          .trees = shape(1)[0],
          .splits = shape(2)[0],
          .leaves = shape(4)[0],
          .width = shape(4)[1],
          .targets = node.shape[1]};
}

constexpr void lower_trees(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const TreeSpec spec = tree_spec(planner.graph, node);
  Vec<Placed> tables;
  for (const NodeId table : node.operands.from(1)) tables.push_back(planner.dense(table));
  const Placed packed = packed_together<PackTreesStep>(
      planner, spec, tables, {spec.features, spec.targets, static_cast<Index>(spec.aggregate)},
      spec.layout().bytes);
  const Placed x = planner.dense(node.operands[0]);
  planner.emit<TreesStep>(
      spec, {x, packed}, {planner.allocate(id, row_major(2))},
      {.scratch_bytes = greater_of(spec.scratch_bytes(), spec.packing_scratch_bytes())});
}

inline constexpr Lowering trees_lowering{[](const Graph& graph, const Node& node) {
                                           return node.is(ops::tree_ensemble) &&
                                                  tree_spec(graph, node).is_addressable();
                                         },
                                         lower_trees};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
