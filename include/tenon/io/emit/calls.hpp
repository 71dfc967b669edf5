// The typed function that stands for each operator.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/common.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

/// `functions`, innermost first, applied to the first `operands` of the node and then to `extra`.
struct TypedCall {
  std::vector<std::string> functions;
  Index operands = 1;
  std::string_view extra = {};
};

inline TypedCall call_of(std::string_view name, std::string_view options, Index operands = 1,
                         std::string_view extra = {}) {
  return {{options.empty() ? std::string(name) : join(name, '<', options, '>')}, operands, extra};
}

inline void add_option(std::string& options, std::string_view name, IntSpan values, Index usual) {
  bool is_uniform = true;
  for (const Index value : values) is_uniform = is_uniform && value == values[0];
  if (is_uniform && values[0] == usual) return;
  options += join(options.empty() ? "." : ", .", name, " = ",
                  is_uniform ? number(values[0]) : join('{', numbers(values), '}'));
}

inline TypedCall windowed_call(const Node& node) {
  const Attributes attributes = node.attributes;
  const auto window = attributes.as<Window>();
  const bool is_pool = node.operands.size() == 1;
  std::string options;
  if (is_pool) add_option(options, "window", attributes.as<ops::Pool>().window, 0);
  add_option(options, "stride", window.strides, is_pool ? 0 : 1);
  add_option(options, "pad", window.pads, 0);
  add_option(options, "dilation", window.dilations, 1);
  if (!is_pool) add_option(options, "groups", attributes.as<ops::Pool>().window, 1);
  if (is_pool && attributes.as<ops::Pool>().rounds_up) options += ", .rounds_up = true";
  if (node.is(ops::average_pool) && attributes.as<ops::AveragePool>().counts_padding)
    options += ", .counts_padding = true";
  return call_of(node.op->name, options.empty() ? "" : join('{', options, '}'),
                 node.operands.size());
}

/// The typed `slice` takes one axis, and bounds that lie within it.
inline TypedCall slice_call(const Graph& graph, const Node& node) {
  const IntSpan shape = graph[node.operands[0]].shape;
  TypedCall call;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    const auto [start, count, step] =
        slice_range_along(shape, axis, [&](Index i) { return graph[node.operands[i]].traced; });
    if (count == shape[axis] && step > 0) continue;
    const Index end = start + count * step;
    const std::string bound = end < 0 || end > shape[axis] ? "to_end" : number(end);
    call.functions.push_back(
        join("slice<", axis, ", ", start, ", ", bound, step == 1 ? "" : join(", ", step), '>'));
  }
  return call;
}

inline std::optional<TypedCall> movement_call(const Graph& graph, const Node& node) {
  if (node.is(ops::reshape)) return TypedCall{{join("reshape<", numbers(node.shape), '>')}};
  if (node.is(ops::expand)) return TypedCall{{join("broadcast<", numbers(node.shape), '>')}};
  if (node.is(ops::transpose))
    return call_of("transpose", numbers(node.attributes.as<ops::Transpose>().order));
  if (node.is(ops::slice)) return slice_call(graph, node);
  return std::nullopt;
}

inline std::optional<TypedCall> normalizing_call(const Node& node) {
  const Index operands = node.operands.size();
  const Attributes attributes = node.attributes;
  const double real = attributes.real(attributes.count() - 1);
  if (!std::isfinite(real) || (node.is(ops::attention) && real == 0)) return std::nullopt;
  if (node.is(ops::attention)) return call_of("attention", number(real), operands);
  const std::string epsilon = number(static_cast<float>(real));
  if (node.is(ops::batch_norm)) return call_of("batch_norm", epsilon, operands);
  return call_of(node.op->name,
                 join("{.axis = ", attributes.as<ops::Axis>().axis, ", .epsilon = ", epsilon, '}'),
                 operands);
}

inline bool is_one_of(const Node& node, std::initializer_list<const Op*> candidates) {
  for (const Op* const op : candidates)
    if (node.is(*op)) return true;
  return false;
}

/// Empty if there is none. The operands that decide the node's shape must be literals.
inline std::optional<TypedCall> typed_call(const Graph& graph, const Node& node) {
  const Index operands = node.operands.size();
  if (node.is(ops::cast)) return call_of("cast", type_name(node.dtype));
  if (node.op->function != Function::none || node.is(ops::matmul))
    return call_of(node.op->name, "", operands);
  if (is_one_of(node, {&ops::concat, &ops::gather, &ops::softmax, &ops::log_softmax}))
    return call_of(node.op->name, number(node.attributes.as<ops::Axis>().axis), operands);
  if (is_one_of(node, {&ops::argmax, &ops::argmin}) &&
      !node.attributes.as<ops::ArgReduce>().prefers_last)
    return call_of(node.op->name, number(node.attributes.as<ops::Axis>().axis), 1, "keep_axes");
  if (is_one_of(node, {&ops::conv, &ops::conv_transpose, &ops::max_pool, &ops::average_pool}) &&
      node.rank() <= 5)
    return windowed_call(node);
  if (is_one_of(node, {&ops::batch_norm, &ops::layer_norm, &ops::rms_norm, &ops::attention}))
    return normalizing_call(node);
  if (Reduction which{}; is_reduction(*node.op, which)) {
    constexpr std::string_view names[] = {"sum", "mean", "prod", "amin", "amax"};
    const IntSpan axes = graph[node.operands[1]].traced;
    return axes.empty() ? TypedCall()
                        : call_of(names[static_cast<int>(which)], numbers(axes), 1, "keep_axes");
  }
  return movement_call(graph, node);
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

/// The header that defines an operator which has no typed function.
inline std::string_view header_of(const Node& node) {
  constexpr std::pair<std::string_view, std::string_view> headers[] = {
      {"gather_elements", "indexed"},
      {"gather_nd", "indexed"},
      {"scatter_elements", "indexed"},
      {"scatter_nd", "indexed"},
      {"rnn", "recurrent"},
      {"gru", "recurrent"},
      {"lstm", "recurrent"},
      {"batch_norm_training", "batch_norm_training"},
      {"cumsum", "cumsum"},
      {"range", "range"},
      {"top_k", "top_k"}};
  for (const auto& [op, header] : headers)
    if (op == node.op->name) return header;
  return "common";
}

} // namespace tenon::inline TENON_ABI::detail::emitting
