// Streaming the operators that treat each step by itself, and those that only rearrange steps.
#pragma once

#include <tenon/ops/declared.hpp>
#include <tenon/rewrite/stream/site.hpp>

namespace tenon::inline TENON_ABI::detail::streaming {

/// Gives the operands, which broadcast with each other, one delay. The result has no value yet.
constexpr Signal align_operands(Site& site, Vec<Var>& operands) {
  const Node& node = site.node();
  Vec<Signal> settled;
  Signal result;
  Index steps = 0;
  for (Index i = 0; i < node.operands.size(); ++i) {
    settled.push_back(site.timeline.settled(site.signal(i)));
    const Signal& x = settled.back();
    if (!x.has_value()) continue;
    const Index axis = x.axis + node.rank() - x.value.rank();
    if (steps != 0 && axis != result.axis) site.refuse("it relates every step to every other");
    if (steps != 0 && steps != x.steps()) site.refuse("its operands have different rates");
    result = {.axis = axis, .delay = greater_of(result.delay, x.delay)};
    steps = x.steps();
  }
  for (Index i = 0; i < settled.size(); ++i) {
    const Index axis = result.axis - (node.rank() - site.operand(i).rank());
    const bool is_depth = node.is(ops::matmul) && axis == site.operand(i).rank() - 1 - i;
    if (!settled[i].has_value())
      operands.push_back(is_depth ? site.fixed(i) : site.steady(node.operands[i], axis));
    else if (is_depth) site.refuse("it sums over time");
    else operands.push_back(site.timeline.delayed(settled[i], result.delay).value);
  }
  return result;
}

constexpr Signal stream_broadcasting(Site& site) {
  Vec<Var> operands;
  Signal result = align_operands(site, operands);
  const Node& node = site.node();
  // What comes before the signal must not be an integer's divisor, as it might be zero.
  if ((node.is(ops::div) || node.is(ops::mod) || node.is(ops::fmod)) && !is_floating(node.dtype) &&
      site.signal(1).has_value())
    operands[1] = site.timeline.cleaned({operands[1], site.signal(1).axis, result.delay}, 1);
  result.value = internals(site.graph).add_encoded(*node.op, operands, node.attributes);
  return result;
}

/// For an operator that keeps its first operand's axes, and mixes elements only along others.
constexpr Signal stream_if_apart(Site& site, bool is_apart) {
  const Signal x = site.timeline.settled(site.only_signal());
  if (!is_apart) site.refuse("it works along the whole of the time axis");
  return {site.applied(x.value), x.axis, x.delay};
}

constexpr Signal stream_trailing_norm(Site& site) {
  if (site.only_signal().axis >= site.node().attributes.as<ops::Axis>().axis)
    site.refuse("it normalises over time");
  return stream_broadcasting(site);
}

constexpr Signal stream_reduction(Site& site) {
  bool is_apart = site.operand(1).has_integers();
  for (const Index axis : site.operand(1).traced)
    is_apart = is_apart && absolute_axis(axis, site.node().rank()) != site.signal().axis;
  return stream_if_apart(site, is_apart);
}

constexpr Signal stream_transpose(Site& site) {
  Signal x = site.signal();
  x.value = site.applied(x.value);
  x.axis = inverse_permutation(site.node().attributes.as<ops::Transpose>().order)[x.axis];
  return x;
}

constexpr Signal stream_expand(Site& site) {
  Signal x = site.only_signal();
  const Index steps = x.steps();
  x.axis += site.node().rank() - x.value.rank();
  x.value = expand(x.value, with_extent(site.node().shape, x.axis, steps));
  return x;
}

/// Time may be split, or merged with the axes after it, but not with those before it.
constexpr Signal stream_reshape(Site& site) {
  Signal x = site.only_signal();
  const IntSpan shape = site.node().shape;
  const Index lines = product(x.value.shape().first(x.axis));
  Index axis = 0;
  while (axis < shape.size() && (product(shape.first(axis)) < lines || shape[axis] == 1)) ++axis;
  if (axis == shape.size() || product(shape.first(axis)) != lines)
    site.refuse("it merges time with an axis before it");
  const Index old_width = product(x.value.shape().from(x.axis + 1));
  const Index width = product(shape.from(axis + 1));
  if (width != old_width) {
    const Index together = width / std::gcd(width, old_width);
    site.require_stride(x.steps(), together);
    x = site.timeline.settled(x);
    x = site.timeline.delayed(x, round_up(x.delay, together));
    x.delay = x.delay * old_width / width;
  }
  x.value = reshape(x.value, with_extent(shape, axis, x.steps() * old_width / width));
  x.axis = axis;
  return x;
}

/// What is cut off the end is of no concern, as a stream has none.
constexpr Signal stream_slice(Site& site) {
  Signal x = site.only_signal();
  for (Index i = 1; i < site.node().operands.size(); ++i)
    if (!site.operand(i).has_integers()) site.refuse("its bounds are not constants");
  const IntSpan shape = site.operand(0).shape;
  SliceRange in_time;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    const auto [start, count, step] =
        slice_range_along(shape, axis, [&](Index i) { return site.operand(i).traced; });
    const Index end = start + count * step;
    if (axis == x.axis) in_time = {start, count, step};
    else if (count != shape[axis] || step < 0)
      x.value = slice(x.value, axis, start, end < 0 ? to_end : end, step);
  }
  if (in_time.step < 0) site.refuse("it runs backwards in time");
  x = site.timeline.padded(x, -in_time.start);
  if (in_time.step == 1) return x;
  site.require_stride(x.steps(), in_time.step);
  x = site.timeline.framed(x, 1, in_time.step);
  x.value = slice(x.value, x.axis, 0, to_end, in_time.step);
  return x;
}

constexpr Signal stream_pad(Site& site) {
  Signal x = site.only_signal();
  if (!site.operand(1).has_integers()) site.refuse("its amounts are not constants");
  const PadMode mode = site.node().attributes.as<ops::Pad>().mode;
  Ints pads = site.operand(1).traced;
  const Index before = pads[x.axis];
  pads[x.axis] = pads[x.value.rank() + x.axis] = 0;
  if (before > 0 && mode == PadMode::wrap) site.refuse("it puts the signal's end before its start");
  if (before > 0 && mode == PadMode::reflect && before >= site.operand(0).shape[x.axis])
    site.refuse_as_short();
  if (pads != Ints::filled(pads.size(), 0)) {
    x = site.timeline.settled(x);
    x.value = site.graph.add(ops::pad, {x.value, site.graph.integers(pads), site.fixed(2)},
                             ops::Pad{mode});
    x.is_clean = false;
  }
  const bool has_fill = mode == PadMode::constant && !site.is_zero(site.node().operands[2]);
  return site.timeline.padded(x, before, mode, has_fill ? site.fixed(2) : Var());
}

/// Along time, the parts before the signal are its padding.
constexpr Signal stream_concat_in_time(Site& site, Index position) {
  const Signal& x = site.only_signal(position);
  Vec<Var> parts;
  Index count = 0;
  for (Index i = 0; i < position; ++i) {
    parts.push_back(site.fixed(i));
    count += site.operand(i).shape[x.axis];
  }
  if (count == 0) return x;
  if (double number = 0; position == 1 && site.find_number(site.node().operands[0], number))
    return site.timeline.padded(x, count, PadMode::constant,
                                number == 0 ? Var() : site.graph.scalar(x.value.dtype(), number));
  const Signal later = site.timeline.settled(site.timeline.padded(x, count));
  const Var index = site.timeline.indices(later);
  const Var first = concat(parts, x.axis);
  const Var picked = gather(first, clip(index, 0, count - 1), x.axis);
  return {where(along_axis(index < count, x.axis, picked), picked, later.value), x.axis,
          later.delay};
}

constexpr Signal stream_concat(Site& site) {
  Index position = 0;
  while (!site.signal(position).has_value()) ++position;
  const Index axis = site.node().attributes.as<ops::Axis>().axis;
  if (axis == site.signal(position).axis) return stream_concat_in_time(site, position);
  Vec<Var> parts;
  Signal result = align_operands(site, parts);
  const Index steps = site.signal(position).steps();
  for (Var& part : parts) part = expand(part, with_extent(part.shape(), result.axis, steps));
  result.value = concat(parts, axis);
  return result;
}

/// Picks along time whose pattern repeats, as upsampling and framing make: each `rows` rows of
/// the indices are those before them, plus `stride`.
constexpr Signal stream_gather_in_time(Site& site) {
  constexpr Index longest_pattern = 4096;
  const Signal x = site.timeline.settled(site.signal());
  const IntSpan shape = site.operand(1).shape;
  Vec<double> numbers;
  if (shape.empty() || !site.find_numbers(site.node().operands[1], numbers) || numbers.empty())
    site.refuse("it picks steps by indices that are no constant list");
  constexpr Index least_rows = 4;
  if (shape[0] < least_rows) site.refuse_as_short();
  Ints picks;
  for (const double number : numbers) picks.push_back(static_cast<Index>(number));
  const Index width = picks.size() / shape[0];
  const auto repeats_after = [&](Index count) {
    for (Index i = count; i < picks.size(); ++i)
      if (picks[i] - picks[i - count] != picks[count] - picks[0]) return false;
    return picks[count] > picks[0];
  };
  const Index most_rows = lesser(shape[0] / 2, longest_pattern);
  Index rows = 1;
  while (rows <= most_rows && !repeats_after(rows * width)) ++rows;
  if (rows > most_rows) site.refuse("it picks steps in no regular pattern");
  const Index stride = picks[rows * width] - picks[0];
  Index lowest = picks[0];
  Index highest = picks[0];
  for (const Index pick : picks.span().first(rows * width)) {
    lowest = lesser(lowest, pick);
    highest = greater_of(highest, pick);
  }
  if (lowest < 0 || highest >= site.operand(0).shape[x.axis])
    site.refuse("it picks steps from the signal's end");
  site.require_stride(x.steps(), stride);
  const Index repeats = x.steps() / stride;
  site.timeline.note_steps(repeats);
  const Signal seen =
      site.timeline.framed(site.timeline.padded(x, -lowest), highest - lowest + 1, stride);
  Ints local;
  for (Index repeat = 0; repeat < repeats; ++repeat)
    for (const Index pick : picks.span().first(rows * width))
      local.push_back(pick - lowest + repeat * stride);
  const Var indices =
      internals(site.graph)
          .literal_from_words(DType::i64, with_extent(shape, 0, repeats * rows), local);
  return {gather(seen.value, indices, x.axis), x.axis, seen.delay * rows};
}

constexpr Signal stream_gather_elements(Site& site) {
  Vec<Var> operands;
  Signal result = align_operands(site, operands);
  if (result.axis == site.node().attributes.as<ops::Axis>().axis)
    site.refuse("it picks among the steps");
  const Index steps = site.signal(site.signal().has_value() ? 0 : 1).steps();
  for (Var& x : operands) x = expand(x, with_extent(x.shape(), result.axis, steps));
  operands[1] = site.timeline.cleaned({operands[1], result.axis, result.delay});
  result.value =
      internals(site.graph).add_encoded(*site.node().op, operands, site.node().attributes);
  return result;
}

constexpr Signal stream_gather(Site& site) {
  const Index axis = site.node().attributes.as<ops::Axis>().axis;
  if (!site.signal().has_value()) {
    const Signal indices = site.timeline.settled(site.signal(1));
    // What comes before the signal might be out of range.
    return {gather(site.fixed(0), site.timeline.cleaned(indices), axis), axis + indices.axis,
            indices.delay};
  }
  if (site.only_signal().axis == axis) return stream_gather_in_time(site);
  Signal x = site.signal();
  x.value = site.applied(x.value);
  if (x.axis > axis) x.axis += site.operand(1).rank() - 1;
  return x;
}

} // namespace tenon::inline TENON_ABI::detail::streaming
