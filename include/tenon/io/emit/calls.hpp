// The call that stands for a node, as its operator spells it.
#pragma once

#include <optional>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/notation.hpp>
#include <tenon/ops/block_sparse.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

inline Text real_literal(double value, DType type) {
  return std::string_view(type == DType::f32 ? number(static_cast<float>(value)) : number(value));
}

/// The attributes as `apply_op` takes them if `is_typed`, and otherwise as `Graph::add` does.
inline std::string attribute_list(const Node& node, bool is_typed) {
  return listed(iota(0, node.attributes.count()), [&](Index i) {
    const auto field = static_cast<int>(i);
    const std::string_view name = field_name(*node.op, field);
    if (name.ends_with(']'))
      return join(is_typed ? "list_of<" : "Ints{", numbers(node.attributes.list(field)),
                  is_typed ? '>' : '}');
    return name.ends_with('.') ? number(node.attributes.real(field))
                               : number(node.attributes.integer(field));
  });
}

/// Empty only for an operator that has no function of its own, and whose result's type is decided
/// by more than the types of its operands.
inline std::optional<Spelling> typed_call(const Graph& graph, const Node& node) {
  if (Spelling call(&graph[0], node, real_literal); node.op->is_built_in && node.op->spell(call))
    return call;
  if (node.op->shape_operands != 0 || node.is(ops::block_sparse)) return std::nullopt;
  Spelling call(&graph[0], node, real_literal);
  const std::string fields = attribute_list(node, true);
  call.call("apply_op", join("ops::", node.op->name, fields.empty() ? "" : ", ", fields));
  return call;
}

} // namespace tenon::inline TENON_ABI::detail::emitting
