// Copying a graph node by node: the walk that every transformation is made of.
#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {

/// How many times each node is an output, or an operand of a node that the outputs need.
constexpr Ints count_uses(const Graph& graph) {
  Ints uses = Ints::filled(graph.size(), 0);
  for (const Graph::Output& output : graph.outputs()) ++uses[output.id];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

/// All the results of the operator whose first result is `first`.
constexpr Vec<Var> results_of(Var first) {
  Vec<Var> results;
  for (Index i = 0; i < first->result_count; ++i) results.push_back(first.result(i));
  return results;
}

constexpr Vec<Var> values_at(Graph& graph, IntSpan ids) {
  Vec<Var> values;
  for (const NodeId id : ids) values.push_back({graph, id});
  return values;
}

constexpr Vec<Var> operands_of(Var value) { return values_at(value.graph(), value->operands); }

/// For an input that the library adds: a name that nothing in `graph` has.
constexpr Text made_up_name(const Graph& graph, Index number) {
  Text name('%', number);
  while (graph.find(name) != no_node) name += '%';
  return name;
}

/// Notes the weights that `after` lacks because they do not matter to `before`, so that a file
/// which has them still loads. One without a value cannot have been folded away.
constexpr void note_unused_weights(const Graph& before, Graph& after) {
  Ints uses;
  for (const NodeId id : before.params()) {
    if (after.find(before[id].name) != no_node) continue;
    if (uses.empty()) uses = count_uses(before);
    if (uses[id] == 0 || !before.value_of(before[id]).has_value())
      after.note_weight(note::unused, before[id].name);
  }
}

/// Remembers what each node of `source` has become in `target`.
class Copier {
public:
  constexpr Copier(const Graph& from, Graph& to)
      : source(from), target(to), images_(Ints::filled(from.size(), no_node)) {}

  const Graph& source;
  Graph& target;

  constexpr bool has(NodeId id) const { return images_[id] != no_node; }
  constexpr Var operator[](NodeId id) const { return {target, images_[id]}; }
  constexpr void bind(NodeId id, Var image) { images_[id] = image.id(); }
  constexpr void bind_results(NodeId id, Span<Var> images) {
    for (Index i = 0; i < images.size(); ++i) bind(id + i, images[i]);
  }

  constexpr Vec<Var> operands(NodeId id) const {
    Vec<Var> images;
    for (const NodeId operand : source[id].operands) images.push_back((*this)[operand]);
    return images;
  }

  /// Copies one node, whose operands have their images, with all its results.
  constexpr Var copy(NodeId id) { return copy(id, source.subgraphs(source[id])); }

  constexpr Var copy(NodeId id, Span<Graph> subgraphs) {
    const Node& node = source[id];
    const Var image =
        node.op->kind == Op::Kind::leaf ? copy_leaf(node) : copy_operation(id, subgraphs);
    for (Index i = 0; i < node.result_count; ++i) bind(id + i, image.result(i));
    return image;
  }

  /// Copies the inputs that have no image yet, used or not: they are the graph's interface.
  constexpr void copy_inputs() {
    for (const NodeId id : source.inputs())
      if (!has(id)) copy(id);
  }

  constexpr void copy_outputs() const {
    for (const Graph::Output& output : source.outputs())
      target.output(output.name, (*this)[output.id], output.declared_shape);
  }

  /// Calls `visit(id)`, in order, for each node that the outputs need and that has no image yet.
  /// `visit` must give it one, and one to each of its further results.
  template <class Visit> constexpr void for_each_needed(const Visit& visit) {
    const Ints uses = count_uses(source);
    for (NodeId id = 0; id < source.size(); ++id) {
      if (uses[id] == 0 || has(id)) continue;
      target.set_origin(source[id].name);
      visit(id);
    }
    target.set_origin({});
  }

  constexpr void copy_needed() {
    for_each_needed([&](NodeId id) { copy(id); });
  }

private:
  constexpr Var copy_operation(NodeId id, Span<Graph> subgraphs) {
    return internals(target).add_encoded(*source[id].op, operands(id), source[id].attributes,
                                         subgraphs);
  }

  constexpr Var copy_leaf(const Node& node) {
    if (node.is(ops::input)) return target.input(node.name, node.dtype, node.shape);
    if (node.is(ops::literal)) return internals(target).copy_literal(node);
    if (node.is(ops::result))
      return (*this)[node.operands[0]].result(node.attributes.as<ops::Result>().index);
    if (source.value_of(node).has_value()) return target.param(node.name, source.value_of(node));
    return target.param(node.name, node.dtype, node.shape);
  }

  Ints images_;
};

/// A new graph with the same inputs and outputs, in which `visit(copier, id)` decides what each
/// needed node becomes.
template <class Visit> constexpr Graph rebuild(const Graph& graph, const Visit& visit) {
  Graph rebuilt = graph.empty_like();
  Copier copier(graph, rebuilt);
  copier.copy_inputs();
  copier.for_each_needed([&](NodeId id) { visit(copier, id); });
  copier.copy_outputs();
  return rebuilt;
}

constexpr Graph without_dead_code(const Graph& graph) {
  return rebuild(graph, [](Copier& copier, NodeId id) { copier.copy(id); });
}

/// Copies `body` into `target`, reading `inputs` for its inputs, and returns its outputs.
constexpr Vec<Var> inline_graph(Graph& target, const Graph& body, Span<Var> inputs) {
  Copier copier(body, target);
  for (Index i = 0; i < inputs.size(); ++i) copier.bind(body.inputs()[i], inputs[i]);
  copier.copy_needed();
  Vec<Var> outputs;
  for (const Graph::Output& output : body.outputs()) outputs.push_back(copier[output.id]);
  return outputs;
}

} // namespace tenon::inline TENON_ABI::detail
