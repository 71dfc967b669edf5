#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

TENON_DECL Var Graph::add_at_run_time(const Op& op, Span<Var> operands, Attributes attributes,
                                      Span<Graph> subgraphs) {
  return add_by_shape_rule(op, operands, attributes, subgraphs);
}

} // namespace tenon::inline TENON_ABI
