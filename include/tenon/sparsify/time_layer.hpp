// Times one layer with its weight in several formats.
#pragma once

#include <algorithm>
#include <limits>

#include <tenon/exec/session/session.hpp>
#include <tenon/sparsify/cost.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A nominal clock, which turns timings into cycles to be weighed against the cost model's.
inline constexpr double cycles_a_second = 3e9;

/// Only the layer, on an input of its usual size. `make_weight` adds its weight to a graph.
template <class MakeWeight>
Graph layer_alone(const Graph& graph, const WeightedLayer& layer, const MakeWeight& make_weight) {
  const Node& node = graph[layer.product];
  Ints shape = with_symbols_as(graph[node.operands[1 - layer.side]].shape, usual_extent);
  Graph alone;
  const Var weight = make_weight(alone);
  // The input's channels may be symbolic, but the weight's are not.
  if (node.is(ops::conv)) shape[1] = weight.extent(1) * node.attributes.as<ops::Conv>().groups;
  else shape[shape.size() - 2 + layer.side] = weight.extent(1);
  Vec<Var> operands{alone.input("x", node.dtype, shape)};
  operands.insert(layer.side, as_operand(layer, weight));
  alone.output("y", internals(alone).add_encoded(*node.op, operands, node.attributes));
  return alone;
}

/// The best time of each, in seconds, without the copies that change layouts. They take turns, so
/// that a busy moment does not decide.
inline std::vector<double> time_layers(const std::vector<Graph>& variants) {
  constexpr int rounds = 7;
  constexpr int runs_a_round = 2;
  const Node& input = variants[0][variants[0].inputs()[0]];
  const Array x(input.dtype, input.shape);
  const std::vector<Session> sessions(variants.begin(), variants.end());
  std::vector<double> best(variants.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < runs_a_round * sessions.size(); ++i) {
      Profile profile;
      sessions[i / runs_a_round].run({x}, {}, &profile);
      double seconds = 0;
      for (const ProfileEvent& step : profile) seconds += step.kernel == "copy" ? 0 : step.seconds;
      best[i / runs_a_round] = std::min(best[i / runs_a_round], seconds);
    }
  }
  return best;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
