// Transforming a graph whose inputs have defaults, so that they can still be overridden.
#pragma once

#include <tenon/rewrite/weights_as_inputs.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Those whose names `target` lacks: whether unused weights stay is for the transformation to say.
inline void copy_other_weights(const Graph& source, Graph& target) {
  Copier copier(source, target);
  for (const NodeId id : source.params())
    if (target.find(source[id].name) == no_node) copier.copy(id);
}

/// `transform(graph)`, which sees the overridable weights as inputs, and so cannot fold, rename or
/// drop them.
template <class Transform> Graph keeping_defaults(const Graph& graph, const Transform& transform) {
  Vec<std::string_view> names;
  for (const Text& name : graph.overridable)
    if (const NodeId id = graph.find(name); id != no_node && graph[id].is(ops::param))
      names.push_back(name);
  if (names.empty()) return transform(graph);

  Graph given = weights_as_inputs(graph, names);
  copy_other_weights(graph, given);
  const Graph open = transform(given);
  Graph result = open.empty_like();
  Copier copier(open, result);
  Copier defaults(graph, result);
  for (const NodeId id : open.inputs().first(graph.inputs().size())) copier.copy(id);
  for (const NodeId id : open.inputs().from(graph.inputs().size()))
    copier.bind(id, defaults.copy(graph.find(open[id].name)));
  copier.copy_needed();
  copier.copy_outputs();
  copy_other_weights(open, result);
  return result;
}

} // namespace tenon::inline TENON_ABI::detail
