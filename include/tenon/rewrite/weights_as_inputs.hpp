// Taking weights out of a model.
#pragma once

#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {

/// The graph without the named weights, which become its last inputs, in that order. Weights that
/// nothing uses are dropped.
///
///     Session(weights_as_inputs(graph, {"w"})).run({x, w});
constexpr Graph weights_as_inputs(const Graph& graph, Span<std::string_view> names) {
  Graph result = graph.empty_like();
  detail::Copier copier(graph, result);
  copier.copy_inputs();
  for (const std::string_view name : names) {
    const NodeId id = graph.find(name);
    if (id == detail::no_node || !graph[id].is(ops::param))
      detail::fail(ErrorKind::bad_input, "the model has no weight '", name, "'");
    copier.bind(id, result.input(name, graph[id].dtype, graph[id].shape));
  }
  copier.copy_needed();
  copier.copy_outputs();
  return result;
}

} // namespace tenon::inline TENON_ABI
