// What a batching rule reads: one node, some of whose operands have gained a first axis.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI::detail::batching {

/// Values for a batch of samples. One that `varies` has a first axis more, which counts the
/// samples; any other serves them all.
struct Batch {
  Vec<Var> values;
  Vec<bool> varies;

  constexpr void push_back(Var value, bool does_vary) {
    values.push_back(value);
    varies.push_back(does_vary);
  }

  /// The value with the batch's axis, repeated along it if it had none.
  constexpr Var for_each_sample(Index i, Index size) const {
    if (varies[i]) return values[i];
    return expand(values[i], concatenated({size}, Ints::filled(values[i].rank(), 1)));
  }
};

constexpr Batch all_varying(Span<Var> values) {
  return {values, Vec<bool>::filled(values.size(), true)};
}

struct Step : Batch {
  const Node& node; ///< as it is for one sample
  Span<Graph> subgraphs;
  Index size; ///< of the batch; at least 1

  constexpr Graph& graph() const { return values[0].graph(); }

  /// The first `count` operands with the batch's axis, then the others as they are.
  constexpr Vec<Var> with_axis_on_first(Index count) const {
    Vec<Var> operands = values;
    for (Index i = 0; i < count; ++i) operands[i] = for_each_sample(i, size);
    return operands;
  }

  /// An operand that broadcasts with others, where a sample's result has that rank.
  constexpr Var aligned(Index i, Index rank) const {
    return varies[i] ? unsqueeze(values[i], iota(1, 2 + rank - values[i].rank())) : values[i];
  }

  /// The node's operator on other operands.
  constexpr Var reapply(Span<Var> operands) const {
    return internals(graph()).add_encoded(*node.op, operands, node.attributes);
  }
};

/// Which nodes may differ between samples, given which inputs do. All samples have one shape.
constexpr Vec<bool> varying_nodes(const Graph& graph, Span<bool> inputs) {
  Vec<bool> varies = Vec<bool>::filled(graph.size(), false);
  for (Index i = 0; i < inputs.size(); ++i) varies[graph.inputs()[i]] = inputs[i];
  for (NodeId id = 0; id < graph.size(); ++id)
    for (const NodeId operand : graph[id].operands)
      if (varies[operand] && !graph[id].is(ops::shape_of)) varies[id] = true;
  return varies;
}

} // namespace tenon::inline TENON_ABI::detail::batching
