// From a graph over a whole signal to one that takes a block at a time.
//
// The graph is first given a definite length, which folds the exporter's shape arithmetic away. If
// its length is open, that is done for two, and they must stream alike.
#pragma once

#include <tenon/ops/fft.hpp>
#include <tenon/ops/quantized_add.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>
#include <tenon/ops/weighted_gather.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/stream/remembering.hpp>

namespace tenon::inline TENON_ABI {

/// An input that is a signal, and which of its axes is time.
struct StreamAxis {
  Text input;
  Index axis = -1;
};

/// `{.axes = {{"audio", 2}}, .block = 64}`. Other inputs whose files give an axis the same name as
/// one of these are signals too.
struct StreamOptions {
  Vec<StreamAxis> axes = {};
  Index block = 64; ///< in steps of the first of `axes`
};

namespace detail::streaming {

inline constexpr Index longest_block = Index{1} << 24;

constexpr Signal stream_node(Site& site) {
  const Node& node = site.node();
  const Op& op = *node.op;
  if (!node.is_static()) site.refuse("its size or its course depends on the data");
  if (op.function != Function::none || op == ops::matmul) return stream_broadcasting(site);
  if (op == ops::transpose) return stream_transpose(site);
  if (op == ops::reshape) return stream_reshape(site);
  if (op == ops::expand) return stream_expand(site);
  if (op == ops::slice) return stream_slice(site);
  if (op == ops::pad) return stream_pad(site);
  if (op == ops::concat) return stream_concat(site);
  if (op == ops::gather) return stream_gather(site);
  if (op == ops::gather_elements) return stream_gather_elements(site);
  if (op == ops::conv || op == ops::integer_conv || op == ops::max_pool || op == ops::average_pool)
    return stream_window(site);
  if (op == ops::conv_transpose) return stream_conv_transpose(site);
  if (op == ops::cumsum) return stream_cumsum(site);
  if (is_recurrent(op) || op == ops::onnx_recurrent) return stream_recurrent(site);
  if (op == ops::layer_norm || op == ops::rms_norm) return stream_trailing_norm(site);
  if (Reduction which{}; is_reduction(op, which)) return stream_reduction(site);
  const Index time = site.signal().axis;
  if (op == ops::batch_norm) return stream_if_apart(site, time != 1);
  if (op == ops::dequantize_matmul || op == ops::top_k)
    return stream_if_apart(site, time != node.rank() - 1);
  if (is_fourier(node))
    return stream_if_apart(site, time < site.operand(0).rank() - (op == ops::rfft ? 1 : 2));
  if (op == ops::integer_matmul)
    return stream_if_apart(site, time != node.rank() - 1 && site.operand(1).rank() == 2 &&
                                     site.operand(2).size() == 1);
  if (op == ops::softmax || op == ops::log_softmax || op == ops::argmax || op == ops::argmin)
    return stream_if_apart(site, time != node.attributes.as<ops::Axis>().axis);
  if (op == ops::quantize || op == ops::dequantize)
    return stream_if_apart(
        site, site.operand(1).rank() == 0 ||
                  (site.operand(1).rank() == 1 && time != node.attributes.as<ops::Axis>().axis));
  if (op == ops::requantize)
    return stream_if_apart(site, site.operand(1).rank() + site.operand(2).rank() == 0 ||
                                     time != node.attributes.as<ops::Axis>().axis);
  site.refuse("this operator has no streaming form");
}

/// A composite that streams as its expansion does.
constexpr bool is_streamed_in_parts(const Node& node) {
  return is_attention(*node.op) || node.is(ops::weighted_gather) || node.is(ops::quantized_add) ||
         (is_defined_by_importer(*node.op) && !node.is(ops::onnx_recurrent));
}

/// Copies what is needed, with the branches that sizes decide written out.
constexpr void copy_for_sizes(Copier& copier) {
  copier.for_each_needed([&](NodeId id) {
    const Node& node = copier.source[id];
    const Vec<Var> operands = copier.operands(id);
    if (node.is(ops::if_else) && operands[0]->has_integers() && operands[0]->size() == 1) {
      const Graph& body = copier.source.subgraphs(node)[operands[0]->traced[0] != 0 ? 0 : 1];
      Copier inner(body, copier.target);
      for (Index i = 1; i < operands.size(); ++i) inner.bind(body.inputs()[i - 1], operands[i]);
      copy_for_sizes(inner);
      for (Index i = 0; i < node.result_count; ++i)
        copier.bind(id + i, inner[body.outputs()[i].id]);
    } else if (node.is(ops::reshape_to_any_rank) && operands[1]->is_static()) {
      copier.bind(id, reshape(operands[0], operands[1]));
    } else if (is_streamed_in_parts(node)) {
      copier.bind_results(id, node.op->expand(operands, node.attributes));
    } else if (std::is_constant_evaluated()) {
      copier.copy(id);
    } else {
      with_context([&] { return describe(node); },
                   [&] { copier.bind(id, fold_literals(copier.copy(id))); });
    }
  });
}

/// For each input, its time axis.
constexpr Ints time_axes(const Graph& graph, Span<StreamAxis> given) {
  Ints axes = Ints::filled(graph.inputs().size(), StreamLayout::no_axis);
  Ints symbols;
  for (const StreamAxis& time : given) {
    const NodeId id = graph.find(time.input);
    if (id == no_node || !graph[id].is(ops::input))
      fail(ErrorKind::bad_input, "the model has no input '", time.input, "'");
    const Node& input = graph[id];
    const Index axis = absolute_axis(time.axis, input.rank());
    if (axis < 0 || axis >= input.rank())
      fail(ErrorKind::bad_input, "input '", time.input, "' is ", type_text(graph, input),
           ", which has no axis ", time.axis);
    if (axes[input.payload] != StreamLayout::no_axis)
      fail(ErrorKind::bad_input, "input '", time.input, "' is given two time axes");
    axes[input.payload] = axis;
    if (is_symbolic(input.shape[axis]) && input.shape[axis] != unknown)
      symbols.push_back(with_uses(input.shape[axis], 1));
  }
  for (Index i = 0; i < axes.size(); ++i) {
    const IntSpan shape = graph[graph.inputs()[i]].shape;
    for (Index axis = 0; axis < shape.size() && axes[i] == StreamLayout::no_axis; ++axis)
      if (is_symbolic(shape[axis]) && symbols.contains(with_uses(shape[axis], 1))) axes[i] = axis;
  }
  return axes;
}

/// The graph for signals of that length, and with 1 for any other size that is open.
constexpr Graph with_length(const Graph& graph, IntSpan axes, Index length) {
  Graph sized = graph.empty_like();
  Copier copier(graph, sized);
  for (const NodeId id : graph.inputs()) {
    const Node& input = graph[id];
    Ints shape = input.shape;
    for (Index axis = 0; axis < shape.size(); ++axis)
      if (is_symbolic(shape[axis])) shape[axis] = axis == axes[input.payload] ? length : 1;
    copier.bind(id, sized.input(input.name, input.dtype, shape));
  }
  copy_for_sizes(copier);
  for (const Graph::Output& output : graph.outputs()) sized.output(output.name, copier[output.id]);
  return sized;
}

/// A graph streamed as if its signal were `length` steps long.
struct Attempt {
  /// What must be the same at any length.
  struct Trace {
    Text name;
    std::string_view op;
    Hash hash = 0;
  };

  Graph graph;
  Vec<Trace> traces;

  constexpr Attempt() = default;

  constexpr Attempt(const Graph& given, IntSpan axes, Index block, Index length, bool& is_refused)
      : graph(given.empty_like()) {
    const Graph whole = with_length(given, axes, length);
    Site site(whole, graph, block, is_refused);
    for (const NodeId id : whole.inputs()) add_input(site, id, axes[whole[id].payload], length);
    for (site.id = 0; site.id < whole.size(); ++site.id) {
      if (site.uses[site.id] == 0 || site.node().is(ops::input)) continue;
      graph.set_origin(site.node().name);
      if (!site.copier.has(site.id) && !site.signals[site.id].has_value()) add_node(site, length);
    }
    graph.set_origin({});
    StreamLayout layout{.block = block, .input_axes = axes};
    for (const Graph::Output& output : whole.outputs()) {
      const Signal y = site.timeline.settled(site.signals[output.id]);
      const Var value = y.has_value() ? site.timeline.cleaned(y) : site.copier[output.id];
      graph.output(output.name, value);
      traces.push_back({whole[output.id].name, whole[output.id].op->name, value->hash});
      layout.output_axes.push_back(y.has_value() ? y.axis : StreamLayout::no_axis);
      layout.delays.push_back(y.delay);
    }
    layout.period = block / site.timeline.periods();
    graph.metadata.push_back({stream_key, stream_note(layout)});
  }

private:
  constexpr void add_input(Site& site, NodeId id, Index axis, Index length) {
    const Node& input = site.whole[site.id = id];
    if (axis == StreamLayout::no_axis) return (void)site.copier.copy(id);
    const Index extent = input.shape[axis];
    if (extent < 2 || input.size() == 0) site.refuse("it must have two steps or more");
    const Index rate = std::gcd(extent, length);
    site.require_stride(site.block, length / rate);
    const Index steps = site.block / (length / rate) * (extent / rate);
    site.signals[id] = {graph.input(input.name, input.dtype, with_extent(input.shape, axis, steps)),
                        axis};
    site.timeline.note_steps(steps);
  }

  constexpr void add_node(Site& site, Index length) {
    const Node& node = site.node();
    bool has_signal = false;
    bool has_summary = false;
    for (const NodeId operand : node.operands) {
      has_signal = has_signal || site.signals[operand].has_value();
      has_summary = has_summary || site.is_summary[operand];
    }
    if (!has_signal) {
      site.copier.copy(site.id);
      for (Index i = 0; i < node.result_count; ++i) site.is_summary[site.id + i] = has_summary;
      return;
    }
    if (has_summary) site.refuse("it joins the signal with what is known only at its end");
    if (node.size() == 0) site.refuse_as_short();
    const Signal& y = site.signals[site.id] = stream_node(site);
    if (node.shape[y.axis] < 2) site.refuse_as_short();
    site.timeline.note_steps(y.steps());
    const Index surplus = node.shape[y.axis] - length / site.block * y.steps();
    traces.push_back({node.name, node.op->name, mix(y.value->hash, {y.delay, y.lead, surplus})});
  }
};

/// The shortest signal that the model takes is not known, and a long one makes its tables of
/// indices slow to compute. During compilation there are none of those, and no second try.
constexpr Graph stream_open_length(const Graph& graph, IntSpan axes, Index block) {
  constexpr Index first_length = 256;
  constexpr Index last_length = Index{1} << 20;
  constexpr Index growth = 16;
  bool is_refused = false;
  Attempt attempt;
  Index length = block;
  while (length < greater_of(std::is_constant_evaluated() ? last_length : first_length, 4 * block))
    length *= 2;
  const auto make = [&] { attempt = Attempt(graph, axes, block, length, is_refused); };
  while (length < last_length && !is_refused && !is_accepted(make))
    if (!is_refused) length *= growth;
  if (attempt.traces.empty()) make();
  const Attempt longer(graph, axes, block, 3 * length, is_refused);
  for (Index i = 0; i < attempt.traces.size(); ++i)
    if (const auto& trace = attempt.traces[i];
        i >= longer.traces.size() || trace.hash != longer.traces[i].hash)
      fail(ErrorKind::unsupported, describe_node(trace.name, trace.op),
           " cannot be streamed: what it does depends on the signal's length");
  return static_cast<Graph&&>(attempt.graph);
}

constexpr Graph stream(const Graph& graph, const StreamOptions& options) {
  if (options.axes.empty()) fail(ErrorKind::bad_input, "no input is given a time axis");
  if (options.block < 1 || options.block > longest_block)
    fail(ErrorKind::bad_input, "a block has from 1 to ", longest_block, " steps, not ",
         options.block);
  if (state_count(graph) != 0 || !stream_note(graph).empty())
    fail(ErrorKind::bad_input, "the model already has state, or takes a block at a time");
  const Ints axes = time_axes(graph, options.axes);
  const Node& first = graph[graph.find(options.axes[0].input)];
  const Index length = first.shape[axes[first.payload]];
  Graph result;
  bool is_refused = false;
  if (is_symbolic(length)) result = stream_open_length(graph, axes, options.block);
  else result = Attempt(graph, axes, options.block, length, is_refused).graph;
  result = with_state_last(without_dead_code(static_cast<const Graph&>(result)));
  if (std::is_constant_evaluated()) note_unused_weights(graph, result);
  else note_dropped_weights(graph, result);
  return result;
}

} // namespace detail::streaming

} // namespace tenon::inline TENON_ABI
