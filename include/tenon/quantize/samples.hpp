// Running a graph on samples, to look at the values inside it.
#pragma once

#include <cmath>
#include <limits>

#include <tenon/exec/session/session.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {

/// The inputs of one run.
struct Sample {
  Vec<Array> inputs;     ///< in the graph's order
  std::string name = {}; ///< what errors call it, such as the file that it came from
};

namespace detail::quantizing {

/// Calls `visit(sample)` for each, and names it in any error.
template <class Visit> void for_each_sample(Span<Sample> samples, const Visit& visit) {
  for (Index i = 0; i < samples.size(); ++i)
    with_context([&] { return samples[i].name.empty() ? join("sample ", i) : samples[i].name; },
                 [&] { visit(samples[i]); });
}

/// The graph with other outputs: those that `probe(copier, id)` returns once it has each node.
template <class Probe> Graph with_probes(const Graph& graph, const Probe& probe) {
  Graph probed = graph.empty_like();
  Copier copier(graph, probed);
  const Ints uses = count_uses(graph);
  copier.copy_inputs();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] == 0) continue;
    probed.set_origin(graph[id].name);
    if (!copier.has(id)) copier.copy(id);
    for (const Var value : probe(copier, id))
      probed.output(Text("probe ", probed.outputs().size()), value);
  }
  return probed;
}

/// The norm of a difference over the norm of what it is from, given their squares.
inline double relative_norm(double difference_squared, double value_squared) {
  if (difference_squared == 0) return 0;
  const double ratio = std::sqrt(difference_squared / value_squared);
  return std::isnan(ratio) ? std::numeric_limits<double>::infinity() : ratio;
}

} // namespace detail::quantizing
} // namespace tenon::inline TENON_ABI
