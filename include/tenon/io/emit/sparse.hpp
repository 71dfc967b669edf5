// A sparse weight is declared in one call, rather than as its three arrays.
#pragma once

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ops/block_sparse.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

/// Empty unless the node is made of weights that are named as `sparse_param` names them.
inline std::string sparse_param_call(const Graph& graph, const Node& node) {
  if (!node.is(ops::block_sparse)) return {};
  const Node& values = graph[node.operands[0]];
  for (const NodeId part : node.operands)
    if (!graph[part].is(ops::param)) return {};
  if (graph[node.operands[1]].name != columns_name(values.name).view() ||
      graph[node.operands[2]].name != row_starts_name(values.name).view())
    return {};
  return join("sparse_param<", cpp_type(node.dtype), ", {.block = {", numbers(values.shape.from(1)),
              "}, .capacity = ", values.shape[0], "}, ", numbers(node.shape), ">(g, ",
              string_literal(values.name), ')');
}

} // namespace tenon::inline TENON_ABI::detail::emitting
