// Streaming the operators that look back in time: windows, running totals and recurrent layers.
#pragma once

#include <tenon/ops/imported.hpp>
#include <tenon/rewrite/stream/stepwise.hpp>

namespace tenon::inline TENON_ABI::detail::streaming {

/// The node's attributes with other padding along one spatial axis. Every struct of a windowed
/// operator begins with the fields of `Window`.
constexpr Ints with_padding(Attributes attributes, Index axis, Index before, Index after) {
  const auto window = attributes.as<Window>();
  Ints words = attributes.words;
  const Index first = window.pads.data() - attributes.words.data();
  words[first + axis] = before;
  words[first + window.axes() + axis] = after;
  return words;
}

/// An average that leaves out the padding is the one that counts it, over the share that is real.
constexpr Var real_share(Site& site, const Signal& padded, Index reach) {
  const auto pool = site.node().attributes.as<ops::Pool>();
  const Index axis = padded.axis - 2;
  const Var one = site.graph.scalar(padded.value.dtype(), 1);
  const Var has_begun = cast(site.timeline.indices(padded) >= 0, one.dtype());
  const Signal ones{reshape(has_begun, {1, 1, padded.steps()}), 2, padded.delay, true, padded.lead};
  const Var seen = site.timeline.framed(ones, reach, pool.strides[axis]).value;
  const Var share =
      site.graph.add(ops::average_pool, {seen},
                     ops::AveragePool{{{{pool.strides[axis]}, {0, 0}, {pool.dilations[axis]}},
                                       {pool.window[axis]}}});
  const Var list = reshape(where(share > 0, share, one), {share.extent(2)});
  return along_axis(list, padded.axis, padded.value);
}

/// Convolutions and pools.
constexpr Signal stream_window(Site& site) {
  const Node& node = site.node();
  Signal x = site.only_signal();
  if (x.axis < 2) return stream_if_apart(site, x.axis == 0);
  const auto window = node.attributes.as<Window>();
  const Index axis = x.axis - 2;
  const Index before = window.pad_before(axis);
  const bool is_pool = node.is(ops::max_pool) || node.is(ops::average_pool);
  const Index reach = window.reach(axis, is_pool ? node.attributes.as<ops::Pool>().window[axis]
                                                 : site.operand(1).shape[x.axis]);
  const bool skips_padding = node.is(ops::average_pool) && before > 0 &&
                             !node.attributes.as<ops::AveragePool>().counts_padding;
  site.require_stride(x.steps(), window.strides[axis]);
  Var fill;
  if (node.is(ops::max_pool))
    fill = site.graph.scalar(node.dtype, reduction_identity<double>(Reduction::max, node.dtype));
  if (node.is(ops::integer_conv)) fill = site.fixed(2);
  if (skips_padding) x = site.timeline.settled(x);
  x = site.timeline.padded(x, before, PadMode::constant, fill);
  Signal result = site.timeline.framed(x, reach, window.strides[axis]);
  const Ints attributes = with_padding(node.attributes, axis, 0, 0);
  result.value = site.applied(result.value, {attributes});
  if (skips_padding) result.value = result.value / real_share(site, x, reach);
  return result;
}

/// A block's outputs are complete once the inputs that reach into it are included.
constexpr Signal stream_conv_transpose(Site& site) {
  const Signal x = site.timeline.settled(site.only_signal());
  if (x.axis < 2) return stream_if_apart(site, x.axis == 0);
  const auto window = site.node().attributes.as<Window>();
  const Index axis = x.axis - 2;
  const Index stride = window.strides[axis];
  const Index reach = window.reach(axis, site.operand(1).shape[x.axis]);
  const Index past = (reach - 1) / stride;
  const Signal seen = site.timeline.framed(site.timeline.padded(x, past), past + 1, 1);
  const Ints attributes = with_padding(site.node().attributes, axis, past * stride, reach - stride);
  return site.timeline.padded({site.applied(seen.value, {attributes}), x.axis, x.delay * stride},
                              -window.pad_before(axis));
}

constexpr Signal stream_cumsum(Site& site) {
  if (site.signal().axis != site.node().attributes.as<ops::Axis>().axis)
    return stream_if_apart(site, true);
  const Signal x = site.timeline.settled(site.signal());
  const DType dtype = x.value.dtype();
  const Var earlier = site.timeline.new_state(is_floating(dtype) ? dtype : DType::i64,
                                              with_extent(x.value.shape(), x.axis, 1));
  const Var totals = earlier + cast(site.applied(site.timeline.cleaned(x)), earlier.dtype());
  slide_over(earlier, totals, x.axis);
  return {cast(totals, dtype), x.axis, x.delay, true};
}

/// Makes a recurrent layer pass over the steps that are not live, by one more input channel. That
/// shuts a GRU's and an LSTM's gates; an LSTM and a plain layer then put out zeros.
constexpr void pass_over(const Op& op, Var is_live, Vec<Var>& operands) {
  Graph& graph = is_live.graph();
  const DType dtype = operands[0].dtype();
  const Index hidden = operands[2].extent(1);
  const Var live = along_axis(is_live, 0, operands[0]);
  Var column;
  if (op == ops::rnn) {
    column = gate_of(operands[3], 0, 2) + gate_of(operands[3], 1, 2);
    operands[3] = full_like(operands[3], 0);
  } else {
    const double huge = dtype == DType::f16 ? 3e4 : 1e30;
    Vec<double> gates{huge, 0, 0};
    if (op == ops::lstm) gates = {-huge, -huge, huge, 0};
    Vec<Var> parts;
    for (const double gate : gates) parts.push_back(expand(graph.scalar(dtype, gate), {hidden}));
    column = concat(parts, 0);
  }
  const Var x = where(live, operands[0], 0);
  const Var channel = cast(op == ops::rnn ? live : ~live, dtype);
  operands[0] = concat({x, expand(channel, with_extent(x.shape(), 2, 1))}, 2);
  operands[1] = concat({operands[1], unsqueeze(column, {1})}, 1);
}

inline constexpr Index first_hidden = 4; ///< among a recurrent layer's operands

/// The node's layer on other operands. Unless `is_live` holds nothing, its state stays as it is in
/// the other steps, though only a GRU and an `onnx_recurrent` also put that state out.
constexpr Var run_layer(Site& site, Vec<Var> operands, Var is_live = {}) {
  const Node& node = site.node();
  if (!node.is(ops::onnx_recurrent)) {
    if (is_live.has_value()) pass_over(*node.op, is_live, operands);
    return internals(site.graph).add_encoded(*node.op, operands, node.attributes);
  }
  auto how = node.attributes.as<ops::RecurrentVariant>();
  const Index lengths = how.usual_operands();
  if (how.has_lengths) {
    if (double all = 0; !site.find_number(node.operands[lengths], all) || all == 0)
      site.refuse("its sequences have lengths of their own");
    operands.erase(lengths);
  }
  how.has_lengths = is_live.has_value();
  if (how.has_lengths)
    operands.insert(lengths, expand(along_axis(is_live, 0, operands[0]),
                                    with_extent(operands[0].shape(), 2, 1)));
  return site.graph.add(*node.op, operands, how);
}

/// A layer that runs along another axis, such as frequency, has the steps of time as its batch.
constexpr Signal stream_recurrent_across(Site& site, const Signal& x) {
  const Node& node = site.node();
  Vec<Var> operands = site.copier.operands(site.id);
  operands[0] = x.value;
  for (Index i = first_hidden; i < first_hidden + node.result_count - 1; ++i)
    operands[i] = expand(site.steady(node.operands[i], 0), {x.steps(), node.shape[2]});
  const Var all = run_layer(site, operands);
  for (Index i = 1; i < node.result_count; ++i)
    site.signals[site.id + i] = {all.result(i), 0, x.delay};
  return {all, x.axis, x.delay};
}

constexpr Signal stream_recurrent(Site& site) {
  const Node& node = site.node();
  Timeline& timeline = site.timeline;
  const Signal x = timeline.settled(site.only_signal());
  const Index steps = x.steps();
  const bool is_lstm = node.result_count == 3;
  if (x.axis == 1) return stream_recurrent_across(site, x);
  if (x.axis != 0) site.refuse("it sums over time");
  if (x.delay > 0 && (node.is(ops::rnn) || node.is(ops::lstm)) &&
      !site.is_zero(node.operands[first_hidden]))
    site.refuse("its input is delayed, so its first hidden state must be zeros");

  Vec<Var> operands = site.copier.operands(site.id);
  operands[0] = x.value;
  const Var hidden = timeline.new_state(node.dtype, with_extent(node.shape, 0, 1));
  const Var cell = is_lstm ? timeline.new_state(node.dtype, node.shape.from(1), ".cell") : Var();
  for (Index i = first_hidden; i < first_hidden + node.result_count - 1; ++i) {
    const Var stored = i == first_hidden ? reshape(hidden, node.shape.from(1)) : cell;
    if (site.is_zero(node.operands[i])) operands[i] = stored;
    else operands[i] = where(timeline.start(steps) > 0, stored, operands[i]);
  }
  Var is_live;
  if (x.delay > 0) is_live = timeline.indices(x) >= 0;
  // The end of a signal may leave even a lone step unreal.
  if (is_lstm && (steps > 1 || site.uses[site.id + 2] != 0)) {
    const Var count = timeline.real_steps(steps);
    const Var is_real = timeline.count_to(steps) < count;
    is_live = is_live.has_value() ? is_live & is_real : is_real;
  }

  const Var all = run_layer(site, operands, is_live);
  slide_over(hidden, all, 0);
  if (is_lstm) update(cell, all.result(2));
  for (Index i = 1; i < node.result_count; ++i) {
    if (site.uses[site.id + i] == 0) continue;
    if (x.delay > 0) site.refuse("its input is delayed, so its last state cannot be read");
    Var last = all.result(i);
    if (i == 1) {
      const Var states = concat({unsqueeze(operands[first_hidden], {0}), all}, 0);
      last = reshape(gather(states, timeline.real_steps(steps), 0), node.shape.from(1));
    }
    site.copier.bind(site.id + i, last);
    site.is_summary[site.id + i] = true;
  }
  return {all, 0, x.delay};
}

} // namespace tenon::inline TENON_ABI::detail::streaming
