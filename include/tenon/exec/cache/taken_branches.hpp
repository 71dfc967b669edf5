// Writes out the branches that one run takes, so that a cache inside them can be found.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/concat.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::inline TENON_ABI::detail {

class TakenBranches {
public:
  /// Equal to the given graph wherever its further outputs, which are bools, are all true.
  Graph graph;

  /// It follows the conditions that the shapes of `inputs` decide, with those that are one integer.
  TakenBranches(const Graph& given, Span<Array> inputs) : graph(given.empty_like()) {
    Vec<Pair> arguments;
    for (const NodeId id : given.inputs()) {
      const Node& node = given[id];
      const Array& value = inputs[node.payload];
      const bool is_number = value.size() == 1 && !is_floating(node.dtype);
      arguments.push_back({graph.input(node.name, node.dtype, node.shape),
                           is_number ? make_literal(sized_, value)
                                     : sized_.input(node.name, node.dtype, value.shape())});
    }
    const Vec<Pair> results = follow(given, arguments);
    for (Index i = 0; i < results.size(); ++i)
      graph.output(given.outputs()[i].name, results[i].open);
    for (const Var condition : conditions_) graph.output("", condition);
  }

private:
  /// One value at any sizes, and at those of the run.
  struct Pair {
    Var open;
    Var sized;
  };

  Vec<Pair> follow(const Graph& body, Span<Pair> arguments) {
    Copier open(body, graph);
    Copier sized(body, sized_);
    const auto bind = [&](NodeId id, const Pair& pair) {
      open.bind(id, pair.open);
      sized.bind(id, pair.sized);
    };
    for (Index i = 0; i < arguments.size(); ++i) bind(body.inputs()[i], arguments[i]);
    open.for_each_needed([&](NodeId id) {
      const Node& node = body[id];
      if (!node.is(ops::if_else) || !sized[node.operands[0]]->has_integers()) {
        bind(id, {open.copy(id), fold_literals(sized.copy(id))});
        return;
      }
      const bool holds = sized[node.operands[0]]->traced[0] != 0;
      conditions_.push_back(holds ? open[node.operands[0]] : ~open[node.operands[0]]);
      Vec<Pair> operands;
      for (const NodeId operand : node.operands.from(1))
        operands.push_back({open[operand], sized[operand]});
      for (const Pair& result : follow(body.subgraphs(node)[holds ? 0 : 1], operands))
        bind(id++, result);
    });
    Vec<Pair> results;
    for (const Graph::Output& output : body.outputs())
      results.push_back({open[output.id], sized[output.id]});
    return results;
  }

  Graph sized_;
  Vec<Var> conditions_;
};

/// A graph, and for a subgraph the branch that it is a side of.
struct BranchScope {
  const Graph& graph;
  const BranchScope* outer = nullptr;
  const Node* branch = nullptr;

  /// The number of the outermost graph's input that `id` is, or -1. The importer reshapes an
  /// operand of `concat` that may be empty.
  Index input_behind(NodeId id) const {
    if (graph[id].is(ops::reshape)) id = graph[id].operands[0];
    if (!graph[id].is(ops::input)) return -1;
    const Index number = graph[id].payload;
    return outer == nullptr ? number : outer->input_behind(branch->operands[number + 1]);
  }

  /// The axis along which `id`, on some way through the branches, is that input with more appended.
  /// It is -1 if there is none.
  Index appended_axis(NodeId id, Index input, int depth = 8) const {
    const Node& node = graph[id];
    if (node.is(ops::concat) && input_behind(node.operands[0]) == input)
      return node.attributes.as<ops::Axis>().axis;
    if (node.is(ops::input) && outer != nullptr)
      return outer->appended_axis(branch->operands[node.payload + 1], input, depth);
    const NodeId first = node.is(ops::result) ? node.operands[0] : id;
    if (depth == 0 || !graph[first].is(ops::if_else)) return -1;
    for (const Graph& side : graph.subgraphs(graph[first])) {
      const BranchScope inner{side, this, &graph[first]};
      const Index axis = inner.appended_axis(side.outputs()[id - first].id, input, depth - 1);
      if (axis >= 0) return axis;
    }
    return -1;
  }
};

} // namespace tenon::inline TENON_ABI::detail
