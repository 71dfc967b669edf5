// The call that stands for a node, as its operator spells it.
#pragma once

#include <optional>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/notation.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

inline Text real_literal(double value, DType type) {
  return std::string_view(type == DType::f32 ? number(static_cast<float>(value)) : number(value));
}

/// Empty if no typed function computes the node.
inline std::optional<Spelling> typed_call(const Graph& graph, const Node& node) {
  Spelling call(&graph[0], node, real_literal);
  if (!node.op->is_built_in || !node.op->spell(call)) return std::nullopt;
  return call;
}

/// The attributes as `Graph::add` takes them.
inline std::string attribute_list(const Node& node) {
  return listed(iota(0, node.attributes.count()), [&](Index i) {
    const auto field = static_cast<int>(i);
    const std::string_view name = field_name(*node.op, field);
    if (name.ends_with(']')) return join("Ints{", numbers(node.attributes.list(field)), '}');
    return name.ends_with('.') ? number(node.attributes.real(field))
                               : number(node.attributes.integer(field));
  });
}

} // namespace tenon::inline TENON_ABI::detail::emitting
