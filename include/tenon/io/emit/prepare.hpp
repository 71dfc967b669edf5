// Simplifies a graph for emitting, without reading the weights that a later file may replace.
#pragma once

#include <set>

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/emit/unroll.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/ops/pad.hpp>
#include <tenon/ops/quantize.hpp>
#include <tenon/ops/sources.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/rules/safe_folding.hpp>
#include <tenon/rewrite/weight_roles.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

using SortedNames = std::set<std::string, std::less<>>;

/// The graph in which only the named weights have their values, so that only those are folded.
inline Graph with_values_of(const Graph& graph, const SortedNames& names) {
  return rebuild(graph, [&](Copier& copier, NodeId id) {
    const Node& node = graph[id];
    if (!node.is(ops::param) || names.contains(node.name)) copier.copy(id);
    else copier.bind(id, copier.target.param(node.name, node.dtype, node.shape));
  });
}

/// Adds the weights that by themselves decide a size, a branch or a loop's length.
inline void add_deciding_weights(const Graph& graph, SortedNames& names) {
  Vec<bool> is_input = Vec<bool>::filled(graph.size(), false);
  Vec<bool> decides = is_input;
  for (const NodeId id : graph.inputs()) is_input[id] = true;
  const Vec<bool> varies = with_users(graph, is_input);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Index controls = node.is(ops::loop) ? 2 : node.is(ops::if_else) ? 1 : 0;
    for (Index i = 0; i < node.operands.size(); ++i)
      if ((i < controls || node.op->decides_shape(i)) && !varies[node.operands[i]])
        decides[node.operands[i]] = true;
  }
  decides = with_operands(graph, decides);
  for (const NodeId id : graph.params())
    if (decides[id]) names.emplace(graph[id].name);
}

/// Adds the single numbers that spell out an operator, as 0.5 does in a Gelu, unless the file
/// calls them parameters or buffers.
inline void add_spelling_numbers(Graph graph, const Graph& given, SortedNames& names) {
  const WeightNotes notes(given.weight_notes());
  SortedNames numbers;
  for (const NodeId id : given.params()) {
    const Node& weight = given[id];
    if (weight.size() != 1 || names.contains(weight.name) || graph.find(weight.name) == no_node ||
        notes.has(note::parameter, weight.name) || notes.has(note::buffer, weight.name))
      continue;
    graph.param(weight.name, given.value_of(weight));
    numbers.emplace(weight.name);
  }
  if (numbers.empty()) return;
  const Graph recognized = recognize(graph);
  const Ints before = count_uses(graph);
  const Ints after = count_uses(recognized);
  for (const std::string& name : numbers)
    if (const NodeId id = recognized.find(name);
        id == no_node || after[id] < before[graph.find(name)])
      names.insert(name);
}

/// Adds the scales of quantised activations. They go with the zero points, which are literals, and
/// knowing them keeps more of the model in integers.
inline void add_activation_scales(const Graph& graph, SortedNames& names) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is(ops::quantize)) continue;
    const Node& scale = graph[graph[id].operands[1]];
    if (scale.is(ops::param) && scale.size() == 1) names.emplace(scale.name);
  }
}

/// Spells out each batch norm that the file's own weights forbid to fold. The compiler, which sees
/// no weights, would fold it.
inline Graph with_extreme_norms_expanded(Graph graph) {
  return rebuild(graph, [&](Copier& copier, NodeId id) {
    const Node& node = graph[id];
    const Var weight = node.is(ops::batch_norm) ? rules::weight_before({graph, id}) : Var();
    if (weight.has_value() && *rules::fault_in_folding({graph, id}, weight) != '\0')
      copier.bind_results(id, node.op->expand(copier.operands(id), node.attributes));
    else copier.copy(id);
  });
}

/// Computes each fixed range of another type from one of int64, which has a typed function.
inline Graph with_integer_ranges(const Graph& graph) {
  return rebuild(graph, [&](Copier& copier, NodeId id) {
    const Node& node = graph[id];
    if (!node.is(ops::range) || node.dtype == DType::i64 || !node.is_static())
      return (void)copier.copy(id);
    const DType wide = is_floating(node.dtype) ? DType::f64 : DType::i64;
    const Var places = arange(copier.target, wide, 0, node.size());
    const Var offsets = places * cast(copier[node.operands[2]], wide);
    copier.bind(id, cast(offsets + cast(copier[node.operands[0]], wide), node.dtype));
  });
}

/// Expands the operators that only the importer or the user defines, and drops the fill value of a
/// pad whose mode does not read it, as the typed function takes none.
inline Graph with_writable_operators(const Graph& graph) {
  bool expands_custom = false;
  Graph result = rebuild(graph, [&](Copier& copier, NodeId id) {
    const Node& node = graph[id];
    const bool is_custom = !node.op->is_built_in && node.op->kind == Op::Kind::composite;
    expands_custom = expands_custom || is_custom;
    if (is_custom || is_defined_by_importer(*node.op))
      return copier.bind_results(id, node.op->expand(copier.operands(id), node.attributes));
    if (node.is(ops::pad) && node.attributes.as<ops::Pad>().mode != PadMode::constant) {
      Vec<Var> operands = copier.operands(id);
      operands[2] = copier.target.scalar(node.dtype, 0);
      return copier.bind(id, copier.target.add(ops::pad, operands, node.attributes.as<ops::Pad>()));
    }
    Vec<Graph> bodies;
    for (const Graph& body : graph.subgraphs(node)) bodies.push_back(with_writable_operators(body));
    copier.copy(id, bodies);
  });
  // An expansion may use other custom operators.
  return expands_custom ? with_writable_operators(result) : result;
}

/// The graph as it is to be written. The weights that had to be built in are noted as fixed.
inline Graph prepared(const Graph& given) {
  const WeightNotes notes(given.weight_notes());
  const Ints uses = count_uses(given);
  SortedNames built_in;
  for (const NodeId id : given.params()) {
    if (uses[id] != 0) bound_value(given, given[id]);
    if (notes.has(note::constant, given[id].name) && !notes.has(note::buffer, given[id].name))
      built_in.emplace(given[id].name);
  }
  add_activation_scales(given, built_in);
  while (true) {
    Graph hidden = with_writable_operators(with_values_of(given, built_in));
    note_unused_weights(given, hidden);
    Graph result = tidy_bound(without_counted_loops(tidy_bound(hidden)));
    const std::size_t known = built_in.size();
    add_deciding_weights(result, built_in);
    add_spelling_numbers(result, given, built_in);
    if (built_in.size() != known) continue;

    note_dropped_weights(hidden, result);
    for (const NodeId id : given.params())
      if (result.find(given[id].name) != no_node)
        result.param(given[id].name, given.value_of(given[id]));
    return with_integer_ranges(with_extreme_norms_expanded(result));
  }
}

} // namespace tenon::inline TENON_ABI::detail::emitting
