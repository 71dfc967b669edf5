// What a streamed graph says of itself, in its metadata.
#pragma once

#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI {

/// How the blocks of a streamed graph make up signals. The lists leave out the state.
///
///     const Index latency = stream_layout(graph).delays[0];
struct StreamLayout {
  static constexpr Index no_axis = -1; ///< of an input or an output that is no signal

  Index block = 0;  ///< steps of the first streamed input in a run; 0 unless the graph is streamed
  Index period = 1; ///< the fewest such steps that every stride divides
  Ints input_axes = {};
  Ints output_axes = {};
  Ints delays = {}; ///< for each output, how many of its steps are zeros before the signal's first
};

namespace detail {

inline constexpr std::string_view stream_key = "tenon.stream";
/// State that a caller may set to the steps at the end of a block that are not real.
inline constexpr std::string_view idle_steps_name = "state.idle";

constexpr std::string_view stream_note(const Graph& graph) {
  for (const Graph::Property& property : graph.metadata)
    if (property.key.view() == stream_key) return property.value;
  return {};
}

constexpr Text stream_note(const StreamLayout& layout) {
  Text note("block ", layout.block, "; period ", layout.period);
  const auto add = [&](std::string_view label, IntSpan numbers) {
    note += Text("; ", label);
    for (const Index number : numbers) note += Text(' ', number);
  };
  add("input axes", layout.input_axes);
  add("output axes", layout.output_axes);
  add("delays", layout.delays);
  return note;
}

/// Reads the note of a graph whose inputs and outputs, but for the state, have these shapes.
constexpr StreamLayout read_stream_note(std::string_view note, Span<IntSpan> inputs,
                                        Span<IntSpan> outputs) {
  if (note.empty()) return {};
  const auto require = [](bool holds) {
    if (!holds) fail("the model's metadata '", stream_key, "' does not fit its graph");
  };
  Ints numbers;
  char before = ' ';
  Index sign = 1;
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  for (const char letter : note) {
    if (is_digit(letter) && !is_digit(before)) {
      numbers.push_back(0);
      sign = before == '-' ? -1 : 1;
    }
    if (is_digit(letter)) {
      numbers.back() = 10 * numbers.back() + sign * (letter - '0');
      require(sign * numbers.back() <= max_elements);
    }
    before = letter;
  }
  require(numbers.size() == 2 + inputs.size() + 2 * outputs.size());
  const IntSpan axes = numbers.span().from(2);
  StreamLayout layout{numbers[0], numbers[1], axes.first(inputs.size()),
                      axes.from(inputs.size()).first(outputs.size()),
                      axes.from(inputs.size() + outputs.size())};
  require(layout.block > 0 && layout.period > 0 && layout.block % layout.period == 0);
  bool has_block = false;
  for (Index i = 0; i < inputs.size() + outputs.size(); ++i) {
    const IntSpan shape = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    if (axes[i] == StreamLayout::no_axis) continue;
    require(axes[i] >= 0 && axes[i] < shape.size() && is_static(shape) && product(shape) > 0 &&
            shape[axes[i]] % (layout.block / layout.period) == 0);
    has_block = has_block || (i < inputs.size() && shape[axes[i]] == layout.block);
  }
  require(has_block);
  return layout;
}

} // namespace detail

/// What `streamed` noted of a graph, which may since have been saved and loaded.
constexpr StreamLayout stream_layout(const Graph& graph) {
  if (detail::stream_note(graph).empty()) return {};
  const Ints next = detail::next_outputs(graph);
  Vec<IntSpan> inputs;
  Vec<IntSpan> outputs;
  for (Index i = 0; i < next.size(); ++i)
    if (next[i] < 0) inputs.push_back(graph[graph.inputs()[i]].shape);
  for (const Graph::Output& output : graph.outputs())
    if (!detail::is_next_state(graph, output)) outputs.push_back(graph[output.id].shape);
  return detail::read_stream_note(detail::stream_note(graph), inputs, outputs);
}

} // namespace tenon::inline TENON_ABI
