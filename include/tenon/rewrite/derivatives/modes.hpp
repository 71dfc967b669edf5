// Forward mode and Jacobians, both made from reverse mode. Here a function is a graph without
// parameters, whose inputs and outputs are known by position.
#pragma once

#include <tenon/rewrite/derivatives/directions.hpp>
#include <tenon/rewrite/derivatives/sweep.hpp>

namespace tenon::inline TENON_ABI::detail {

/// From a function to one that takes its inputs and then a tangent for each of `inputs`, and gives
/// the tangents of `outputs`. A pullback is linear in its seeds, so its own pullback by those, at
/// any point, is this map.
template <class Deferred>
constexpr Graph pushforward_of(const Graph& function, IntSpan inputs, IntSpan outputs) {
  const Index count = function.inputs().size();
  const Graph transposed =
      pullback_of<Deferred>(pullback_of<Deferred>(function, inputs, outputs),
                            iota(count, count + outputs.size()), iota(0, inputs.size()));
  Graph pushforward = empty_subgraph(function);
  Vec<Var> arguments = copy_inputs_of(function, pushforward);
  const Vec<Var> tangents = add_subgraph_inputs(pushforward, picked(arguments, inputs));
  for (const Var result : picked(inline_graph(pushforward, function, arguments), outputs))
    arguments.push_back(full_like(result, 0));
  arguments.append(tangents);
  add_subgraph_outputs(pushforward, inline_graph(pushforward, transposed, arguments));
  return without_dead_code(pushforward);
}

/// The derivative of each element of `result`, the function's first output at `arguments`, by each
/// element of one input. It is built by rows or by columns, whichever are fewer.
template <class Deferred>
constexpr Var jacobian_of(const Graph& function, Span<Var> arguments, Var result, Index input) {
  const Var source = arguments[input];
  const Var result_shape = shape_of(result);
  const Var shape = concat({result_shape, shape_of(source)}, 0);
  if (source->is_static() && result->is_static() && source->size() < result->size()) {
    const Graph pushforward = pushforward_of<Deferred>(function, {input}, {0});
    const Var columns = derivatives::Directions(pushforward, arguments, source).results();
    return reshape(transpose(flatten(cast(columns, source.dtype()))), shape);
  }
  const Graph pullback = pullback_of<Deferred>(function, {input}, {0});
  return reshape(derivatives::Directions(pullback, arguments, result).results(), shape);
}

} // namespace tenon::inline TENON_ABI::detail
