// Makes state of inputs and outputs that a model file leaves the caller to connect.
#pragma once

#include <optional>
#include <string>

#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// What the `*` in `pattern` stands for in `name`; nothing if they do not match.
inline std::optional<std::string_view> match_star(std::string_view pattern, std::string_view name) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return pattern == name ? std::optional(std::string_view()) : std::nullopt;
  const std::string_view after = pattern.substr(star + 1);
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(after))
    return {};
  return name.substr(star, name.size() - star - after.size());
}

/// For each output, the name of the input that it is carried to, or nothing.
inline Vec<Text> carried_inputs(const Graph& graph, std::string_view outputs,
                                std::string_view inputs) {
  const std::size_t star = inputs.find('*');
  if ((star == std::string_view::npos) != (outputs.find('*') == std::string_view::npos))
    fail(ErrorKind::bad_input, "a * must stand in both '", outputs, "' and '", inputs,
         "', or in neither");
  Vec<Text> names = Vec<Text>::filled(graph.outputs().size(), {});
  bool has_match = false;
  for (Index i = 0; i < names.size(); ++i) {
    const Graph::Output& output = graph.outputs()[i];
    const auto part = match_star(outputs, output.name);
    if (!part || is_next_state(graph, output)) continue;
    has_match = true;
    names[i] = star == std::string_view::npos
                   ? Text(inputs)
                   : Text(inputs.substr(0, star), *part, inputs.substr(star + 1));
    const NodeId id = graph.find(names[i]);
    if (id == no_node || !graph[id].is(ops::input))
      fail(ErrorKind::bad_input, "there is no input '", names[i], "' to carry output '",
           output.name, "' to");
  }
  if (!has_match) fail(ErrorKind::bad_input, "there is no output '", outputs, "' to carry");
  return names;
}

/// `graph` with each output that has a name in `inputs` as the next value of that input.
inline Graph with_carried_outputs(const Graph& graph, Span<Text> inputs) {
  Graph carried = graph.empty_like();
  Copier copier(graph, carried);
  copier.copy_inputs();
  for (const NodeId id : graph.params()) copier.copy(id);
  copier.copy_needed();
  for (Index i = 0; i < inputs.size(); ++i) {
    const Graph::Output& output = graph.outputs()[i];
    const Text name = inputs[i].view().empty() ? output.name : Text(next_prefix, inputs[i]);
    carried.output(name, copier[output.id], output.declared_shape);
  }
  return blaming_input([&] { return with_state_last(std::move(carried)); });
}

} // namespace detail

/// The graph in which each output named `outputs` is the next value of the input named `inputs`, so
/// that a `Session` holds it as state. One `*` may stand for the same text in both names.
///
///     Session session(carry(onnx::load("decoder.onnx"), "present.*", "past_key_values.*"));
inline Graph carry(const Graph& graph, std::string_view outputs, std::string_view inputs) {
  return detail::with_carried_outputs(graph, detail::carried_inputs(graph, outputs, inputs));
}

} // namespace tenon::inline TENON_ABI
