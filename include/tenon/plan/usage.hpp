// Who uses each node, and which nodes do not depend on an input.
#pragma once

#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI::detail {

struct Usage {
  Ints uses;
  Ints last_user;
  Ints output; ///< the number of an output that the node is, or -1
  Vec<bool> is_constant;

  /// `constant_inputs` lists the inputs of a subgraph that are given constants.
  constexpr explicit Usage(const Graph& graph, IntSpan constant_inputs = {})
      : uses(count_uses(graph)), last_user(Ints::filled(graph.size(), no_node)),
        output(Ints::filled(graph.size(), -1)) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      bool constant = graph[id].is(ops::input) ? constant_inputs.contains(id)
                                               : graph[id].op->kind != Op::Kind::dynamic;
      for (const NodeId operand : graph[id].operands) {
        constant = constant && is_constant[operand];
        if (uses[id] != 0) last_user[operand] = id;
      }
      is_constant.push_back(constant);
    }
    for (Index i = 0; i < graph.outputs().size(); ++i) output[graph.outputs()[i].id] = i;
  }

  /// `no_node` if the node is an output or is used more than once.
  constexpr NodeId only_user(NodeId id) const { return uses[id] == 1 ? last_user[id] : no_node; }
};

} // namespace tenon::inline TENON_ABI::detail
