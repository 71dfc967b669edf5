// What the shape rule of a loop shares with the code that runs one.
#pragma once

#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Loop {
  Index carried = 0; ///< how many operands pass from one trip to the next
  TENON_ATTRIBUTES(carried)
};
} // namespace ops

namespace detail {

constexpr const Node& output_of(const Graph& graph, Index i) {
  return graph[graph.outputs()[i].id];
}

/// What a scanned result is when the body never runs. Sizes that only a trip would tell are 0.
constexpr Ints empty_stack_shape(IntSpan item) {
  Ints shape{0};
  for (const Index extent : item) shape.push_back(is_symbolic(extent) ? 0 : extent);
  return shape;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
