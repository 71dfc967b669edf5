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

/// Whether a built-in shape rule could not tell these operands apart.
constexpr bool has_same_type(const Node& a, const Node& b) {
  if (a.is(ops::literal) || b.is(ops::literal)) return a.hash == b.hash;
  return a.dtype == b.dtype && a.shape == b.shape && a.block == b.block &&
         a.is_traced == b.is_traced && a.traced == b.traced;
}

/// Remembers what each node of `source` has become in `target`.
class Copier {
public:
  constexpr Copier(const Graph& from, Graph& to)
      : source(from), target(to), images_(Vec<Image>::filled(from.size(), {})) {
    if (to.size() == 0) internals(to).reserve(from.size());
  }

  const Graph& source;
  Graph& target;

  constexpr bool has(NodeId id) const { return images_.data()[id].id != no_node; }
  constexpr Var operator[](NodeId id) const { return {target, images_.data()[id].id}; }
  constexpr void bind(NodeId id, Var image) {
    if (images_.data()[id].id != image.id()) images_.data()[id] = {image.id(), false};
  }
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
    Image image;
    if (node.op->kind == Op::Kind::leaf) image = copy_leaf(node);
    else if (node.op->is_built_in && subgraphs.empty()) image = copy_if_types_agree(node);
    if (image.id == no_node) image.id = with_shape_rule(id, subgraphs).id();
    for (Index i = 0; i < node.result_count; ++i)
      images_.data()[id + i] = {image.id + i, image.is_exact};
    return {target, image.id};
  }

  /// The same for an operation, whose shape rule this always runs. It binds nothing.
  constexpr Var with_shape_rule(NodeId id, Span<Graph> subgraphs) const {
    return internals(target).add_encoded(*source[id].op, operands(id), source[id].attributes,
                                         subgraphs);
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
  struct Image {
    NodeId id = no_node;
    bool is_exact = false; ///< it has the node's type and hash
  };

  constexpr Image copy_if_types_agree(const Node& node) {
    const Index count = node.operands.size();
    if (operands_.size() < count) operands_.resize(count);
    NodeId* const operands = operands_.data();
    bool is_exact = true;
    for (Index i = 0; i < count; ++i) {
      const NodeId own = node.operands.data()[i];
      const Image image = images_.data()[own];
      operands[i] = image.id;
      if (image.is_exact) continue;
      if (image.id == no_node || !has_same_type(source[own], target[image.id])) return {};
      is_exact = false;
    }
    return {internals(target).add_like(node, {operands, count}, is_exact), is_exact};
  }

  constexpr Image copy_leaf(const Node& node) {
    if (node.is(ops::literal)) return {internals(target).copy_literal(node).id(), true};
    if (node.is(ops::input)) return {target.input(node.name, node.dtype, node.shape).id(), true};
    if (node.is(ops::result))
      return {images_[node.operands[0]].id + node.attributes.as<ops::Result>().index, false};
    if (source.value_of(node).has_value())
      return {target.param(node.name, source.value_of(node)).id(), true};
    return {internals(target).copy_param(node).id(), true};
  }

  Vec<Image> images_;
  Ints operands_;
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

/// The same for a graph that `rebuild` has just made, which often has none.
constexpr Graph without_dead_code(Graph&& graph) {
  const Ints uses = count_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (id < graph.inputs().size() ? graph.inputs()[id] != id : uses[id] == 0)
      return without_dead_code(static_cast<const Graph&>(graph));
  return static_cast<Graph&&>(graph);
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
