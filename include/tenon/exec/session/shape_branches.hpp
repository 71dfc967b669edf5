// Branches whose conditions follow from the shapes of the inputs, as exporters write for `squeeze`
// and for tests of a size. Written out, they cost nothing, and their weights are packed at load.
#pragma once

#include <tenon/exec/session/stages.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>

namespace tenon::inline TENON_ABI::detail {

class ShapeBranches {
public:
  /// For each branch, the number of the subgraph that it takes, or `undecided`.
  using Choices = Ints;
  static constexpr Index undecided = -1;

  explicit ShapeBranches(const Graph& graph) : branches_(find(graph)) {
    if (branches_.empty()) return;
    Graph asking = graph.empty_like();
    Copier copier(graph, asking);
    copier.copy_inputs();
    copier.copy_needed();
    for (const NodeId id : branches_) asking.output("", copier[graph[id].operands[0]]);
    conditions_ = without_dead_code(asking);
  }

  bool empty() const { return branches_.empty(); }

  Choices choose(Span<Array> inputs) const {
    const Graph sized = specialize(conditions_, inputs, Vec<bool>::filled(inputs.size(), false));
    Choices choices;
    for (const Graph::Output& output : sized.outputs()) {
      const Node& condition = sized[output.id];
      const bool is_known = condition.has_integers() && condition.size() == 1;
      choices.push_back(!is_known ? undecided : condition.traced[0] != 0 ? 0 : 1);
    }
    return choices;
  }

  /// `graph` with the chosen subgraphs in place of the branches.
  Graph written_out(const Graph& graph, IntSpan choices) const {
    Vec<bool> is_read = Vec<bool>::filled(graph.size(), false);
    for (NodeId id = 0; id < graph.size(); ++id)
      for (const NodeId operand : graph[id].operands) is_read[operand] = true;
    Index next = 0;
    return without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
      const Node& node = graph[id];
      const Vec<Var> operands = copier.operands(id);
      const Index choice =
          next < branches_.size() && branches_[next] == id ? choices[next++] : undecided;
      if (choice != undecided)
        copier.bind_results(id, inline_graph(copier.target, graph.subgraphs(node)[choice],
                                             operands.span().from(1)));
      else if (node.is(ops::reshape_to_any_rank) && operands[1]->is_static() &&
               (!is_read[id] || operands[1]->size() == node.rank()))
        copier.bind(id, reshape(operands[0], operands[1]));
      else copier.copy(id);
    }));
  }

private:
  static Ints find(const Graph& graph) {
    // What the shapes of the inputs tell of each node.
    enum class Known : std::uint8_t { nothing, shape, contents };
    Vec<Known> known = Vec<Known>::filled(graph.size(), Known::nothing);
    const Ints uses = count_uses(graph);
    Ints branches;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.is(ops::if_else) && uses[id] != 0 && known[node.operands[0]] == Known::contents)
        branches.push_back(id);
      if (node.op->kind == Op::Kind::dynamic) continue;
      known[id] = node.is(ops::input) || node.is(ops::param) ? Known::shape : Known::contents;
      for (Index i = 0; i < node.operands.size(); ++i) {
        const Known operand = known[node.operands[i]];
        const bool lacks_sizes = node.op->decides_shape(i) && operand != Known::contents;
        known[id] = lacks_sizes ? Known::nothing : lesser(known[id], operand);
      }
      if (node.is(ops::shape_of) && known[id] == Known::shape) known[id] = Known::contents;
    }
    return branches;
  }

  Ints branches_;
  Graph conditions_;
};

/// `graph` without the branches that its fixed sizes decide.
inline Graph with_shape_branches_written_out(Graph graph) {
  Vec<Array> shapes;
  for (const NodeId id : graph.inputs()) {
    if (!graph[id].is_static()) return graph;
    shapes.push_back(Array::borrow(graph[id].dtype, graph[id].shape, nullptr));
  }
  for (;;) {
    const ShapeBranches branches(graph);
    if (branches.empty()) return graph;
    const ShapeBranches::Choices choices = branches.choose(shapes);
    if (choices == Ints::filled(choices.size(), ShapeBranches::undecided)) return graph;
    graph = branches.written_out(graph, choices);
  }
}

} // namespace tenon::inline TENON_ABI::detail
