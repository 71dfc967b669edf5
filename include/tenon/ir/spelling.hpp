// What an operator writes to say how a node is spelled in C++, for `tenon emit`.
#pragma once

#include <tenon/ir/node.hpp>
#include <tenon/ir/text.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr Text cpp_type(DType dtype) {
  switch (dtype) {
  case DType::f32: return "float";
  case DType::f64: return "double";
  case DType::f16: return "tenon::Float16";
  case DType::bf16: return "tenon::BFloat16";
  case DType::boolean: return "bool";
  default: return {"std::", name_of(dtype), "_t"};
  }
}

constexpr Text comma_separated(IntSpan values) {
  Text text;
  for (const Index value : values) text += Text(text.view().empty() ? "" : ", ", value);
  return text;
}

/// A call of typed functions that computes one node. All shapes are static, and the operands that
/// decide them are literals, which the call leaves out. `Op::spell` returns false if the typed form
/// cannot express the node, which is then written with `apply_op`; an operator that has such
/// operands must not.
class Spelling {
public:
  /// Writes a finite number as an exact literal of type float or double.
  using RealWriter = Text (*)(double value, DType type);

  constexpr Spelling(const Node* nodes, const Node& spelled, RealWriter writer)
      : node(spelled), operands(spelled.operands.size()), real(writer), nodes_(nodes) {}

  const Node& node;
  Vec<Text> functions;       ///< innermost first; with none, the node is its first operand
  Index operands;            ///< the innermost function takes only so many of the node's
  std::string_view trailing; ///< one more argument, after those
  std::string_view member;   ///< of what the outermost function gives, such as ".indices"
  RealWriter real;

  constexpr const Node& operator[](Index operand) const { return nodes_[node.operands[operand]]; }

  /// Adds `name<arguments>`.
  constexpr bool call(std::string_view name, std::string_view arguments = {}) {
    if (arguments.empty()) functions.push_back(name);
    else functions.push_back(Text(name, '<', arguments, '>'));
    return true;
  }

private:
  const Node* nodes_;
};

/// For a typed function that has the operator's name, and its integer attributes in their order.
constexpr bool spell_as_defined(Spelling& out) {
  const Attributes attributes = out.node.attributes;
  Ints arguments;
  for (int field = 0; field < attributes.count(); ++field) arguments.append(attributes.list(field));
  return out.call(out.node.op->name, comma_separated(arguments));
}

constexpr bool is_finite(double value) { return value - value == 0; }

} // namespace tenon::inline TENON_ABI::detail
