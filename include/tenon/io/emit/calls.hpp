// The call that stands for a node, as its operator spells it.
#pragma once

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/notation.hpp>
#include <tenon/ir/print.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

inline Text real_literal(double value, DType type) {
  return std::string_view(type == DType::f32 ? number(static_cast<float>(value)) : number(value));
}

/// The attributes as `apply_op` takes them.
inline std::string attribute_list(const Node& node) {
  return listed(iota(0, node.attributes.count()), [&](Index i) {
    const auto field = static_cast<int>(i);
    const std::string_view name = field_name(*node.op, field);
    if (name.ends_with(']')) return join("list_of<", numbers(node.attributes.list(field)), '>');
    return name.ends_with('.') ? number(node.attributes.real(field))
                               : number(node.attributes.integer(field));
  });
}

inline Spelling typed_call(const Graph& graph, const Node& node) {
  if (!node.op->is_built_in)
    fail(ErrorKind::unsupported, describe(node),
         " is a custom operator, which a header cannot name");
  if (Spelling call(&graph[0], node, real_literal); node.op->spell(call)) return call;
  if (node.op->shape_operands != 0)
    fail(ErrorKind::unsupported, describe(node), " has no typed function; use a Session");
  Spelling call(&graph[0], node, real_literal);
  const std::string fields = attribute_list(node);
  call.call("apply_op", join("ops::", node.op->name, fields.empty() ? "" : ", ", fields));
  return call;
}

} // namespace tenon::inline TENON_ABI::detail::emitting
