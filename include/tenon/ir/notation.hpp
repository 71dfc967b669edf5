// How types, numbers and attributes are written in messages and listings.
#pragma once

#include <tenon/ir/graph_class.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The name and marker of one attribute field; empty past the last.
constexpr std::string_view field_name(const Op& op, int field) {
  std::size_t start = 0;
  for (std::size_t end = 0; end <= op.attributes.size(); ++end) {
    if (end < op.attributes.size() && op.attributes[end] != ' ') continue;
    if (field-- == 0) return op.attributes.substr(start, end - start);
    start = end + 1;
  }
  return {};
}

constexpr void append_dimensions(Text& text, const Graph& graph, IntSpan dimensions) {
  text += '[';
  for (Index i = 0; i < dimensions.size(); ++i) {
    if (i != 0) text += ',';
    if (!is_symbolic(dimensions[i])) text += dimensions[i];
    else if (graph.symbol_name(dimensions[i]).empty()) text += '?';
    else text += graph.symbol_name(dimensions[i]);
  }
  text += ']';
}

/// Such as `float32[batch,3,?]`, or `float32[8,16] sparse 4x1`.
constexpr Text type_text(const Graph& graph, const Node& node) {
  Text text = name_of(node.dtype);
  append_dimensions(text, graph, node.shape);
  if (node.is_sparse()) text += Text(" sparse ", node.block.rows, 'x', node.block.columns);
  return text;
}

/// Exact, as a hexadecimal mantissa and a binary exponent unless it is a whole number.
constexpr Text real_text(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto exponent = static_cast<Index>((bits >> 52U) & 0x7FFU);
  std::uint64_t mantissa = bits << 12U;
  Text text = (bits >> 63U) != 0 ? "-" : "";
  if (exponent == 0x7FF) return text + (mantissa == 0 ? "inf" : "nan");
  const double magnitude = value < 0 ? -value : value;
  // Short decimals that read back exactly, in either precision, are what people wrote.
  double scale = 1;
  for (int places = 0; places <= 12 && magnitude < 1e6; ++places, scale *= 10) {
    const auto digits = static_cast<Index>(magnitude * scale + 0.5); // NOLINT: not negative
    const double decimal = static_cast<double>(digits) / scale;
    if (decimal != magnitude && static_cast<float>(decimal) != magnitude) continue;
    const auto unit = static_cast<Index>(scale);
    text += digits / unit;
    if (places != 0) text += Text('.', Text(unit + digits % unit).view().substr(1));
    return text;
  }
  text += exponent == 0 ? "0x0." : "0x1.";
  for (; mantissa != 0; mantissa <<= 4U) text += "0123456789abcdef"[mantissa >> 60U];
  return {text, 'p', greater_of<Index>(exponent, 1) - 1023};
}

/// Such as ` {axis=1, epsilon=0.001}`; empty if there are none.
constexpr Text attributes_text(const Graph& graph, const Op& op, Attributes attributes) {
  Text text;
  for (int field = 0; field < attributes.count(); ++field) {
    std::string_view name = field_name(op, field);
    const char marker = name.empty() ? ' ' : name.back();
    name.remove_suffix(marker == ']' ? 2 : marker == '.' || marker == ':' ? 1 : 0);
    text += Text(field == 0 ? " {" : ", ", name, '=');
    if (marker == ']' || attributes.list(field).size() != 1)
      append_dimensions(text, graph, attributes.list(field));
    else if (marker == '.') text += real_text(attributes.real(field));
    else if (marker == ':') text += name_of(attributes.as<DType>(field));
    else text += attributes.integer(field);
  }
  if (attributes.count() != 0) text += '}';
  return text;
}

/// The operands' types, with the contents of those that are traced.
constexpr Text operands_text(Span<Var> operands) {
  Text text;
  for (const Var& operand : operands) {
    const Graph& graph = operand.graph();
    text += Text(text.view().empty() ? "" : ", ", type_text(graph, graph[operand.id()]));
    if (operand->is_traced) append_dimensions(text += " = ", graph, operand->traced);
  }
  return text;
}

/// Such as `; it takes 1, not 2`; empty if the operator takes that many operands.
constexpr Text operand_count_text(const Op& op, Index count) {
  if (count >= op.min_operands && count <= op.max_operands) return {};
  Text text("; it takes ", op.min_operands);
  if (op.max_operands == Op::any_number) text += " or more";
  else if (op.max_operands != op.min_operands) text += Text(" to ", op.max_operands);
  return {text, ", not ", count};
}

} // namespace tenon::inline TENON_ABI::detail
