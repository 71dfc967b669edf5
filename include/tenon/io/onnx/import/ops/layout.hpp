// Operators that reshape, reorder, cut, join or pad.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Results import_reshape(Site& site) {
  const Var shape = site.opset < 5 ? site.required_list("shape", 1, 5) : site.input(1);
  // This is how an output of open rank is saved.
  const Var source = shape->is(ops::result) ? shape.operand(0) : shape;
  if (source->is(ops::if_else) && !shape->is_static() && site.flag("allowzero") && site.wants(0))
    if (const Index rank = site.scope.declared_rank(site.node.outputs[0]); rank >= 0)
      return site.graph.add(ops::reshape_to_any_rank, {site.input(), shape},
                            ops::ReshapeToAnyRank{rank});
  const bool may_hold_zero = !shape->has_integers() || shape->traced.contains(0);
  const bool zero_copies = !site.flag("allowzero") && may_hold_zero;
  return site.graph.add(ops::reshape, {site.input(), shape}, ops::Reshape{zero_copies});
}

/// Without axes, every extent of 1 goes.
inline Results import_squeeze(Site& site) {
  const Var x = site.input();
  const Var axes = site.list("axes", 1, 13);
  if (axes.has_value() && axes.extent(0) != 0) return squeeze_by(x, axes);
  Ints ones;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const Var is_one = as_scalar(extent_of(x, axis) == 1);
    const std::optional<bool> answer = site.answer_to(is_one);
    if (!answer) site.ask(is_one, false);
    if (*answer) ones.push_back(axis);
  }
  return squeeze(x, ones);
}

inline Results import_transpose(Site& site) {
  const Var x = site.input();
  Ints reversed;
  for (Index axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return transpose(x, site.integers("perm", reversed));
}

/// Exporters join an empty vector to tensors of any rank, as PyTorch allows.
/// The shape of `part` if it has any extent along `axis`, and else that of `model` off the axis.
inline Var shape_if_empty(Var part, Index axis, Var model) {
  Vec<Extents> extents;
  const Var is_empty = extent_of(part, axis) == 0;
  for (Index other = 0; other < part.rank(); ++other) {
    const Var own = extent_of(part, other);
    const bool is_open = other != axis && is_symbolic(part.extent(other)) &&
                         !must_equal(part.extent(other), model.extent(other));
    if (is_open) extents.push_back(where(is_empty, extent_of(model, other), own));
    else extents.push_back(own);
  }
  return joined(part.graph(), extents);
}

/// Whether the run may find `part` empty along `axis`, and unlike `other` off it.
inline bool may_be_empty_misfit(Var part, Var other, Index axis) {
  if (part.rank() != other.rank() || !is_symbolic(part.extent(axis))) return false;
  for (Index off = 0; off < part.rank(); ++off)
    if (off != axis && is_symbolic(part.extent(off)) &&
        !must_equal(part.extent(off), other.extent(off)))
      return true;
  return false;
}

/// As ONNX Runtime and PyTorch do, this passes over an empty operand whatever its other extents.
/// Where only the run knows, the operand is reshaped, which is no step once sizes are known.
/// Those that `is_exempt` must fit as they are.
template <class Exempt>
Var concat_but_for_empty(Span<Var> all, Index axis, const Exempt& is_exempt) {
  Vec<Var> parts;
  for (const Var part : all)
    if (part.shape() != IntSpan{0} || part.dtype() != all[0].dtype()) parts.push_back(part);
  if (parts.empty()) return concat(all, axis);
  const Index rank = parts[0].rank();
  const auto has_that_rank = [&](Var part) { return part.rank() == rank; };
  if (axis < -rank || axis >= rank || !std::ranges::all_of(parts, has_that_rank))
    return concat(parts, axis);
  axis = absolute_axis(axis, rank);
  for (Index i = parts.size() - 1; i >= 0 && parts.size() > 1; --i)
    if (parts[i].extent(axis) == 0 && parts[i].dtype() == all[0].dtype()) parts.erase(i);

  // One that is never empty is the model for all. Otherwise, the shape of the first that is not
  // empty is handed forward to the last, and then back.
  const auto fit = [&](Var& part, Var model) {
    if (may_be_empty_misfit(part, model, axis) && !is_exempt(part))
      part = reshape(part, shape_if_empty(part, axis, model));
  };
  const Var* const full =
      std::ranges::find_if(parts, [&](Var part) { return part.extent(axis) > 0; });
  if (full != parts.end()) {
    for (Var& part : parts) fit(part, *full);
  } else {
    for (Index i = 1; i < parts.size(); ++i) fit(parts[i], parts[i - 1]);
    for (Index i = parts.size() - 2; i >= 0; --i) fit(parts[i], parts[i + 1]);
  }
  return concat(parts, axis);
}

inline Results import_concat(Site& site) {
  const Closure& closure = site.scope.closure;
  // A loop that appends straight to what it carries can collect the pieces instead.
  const auto is_carried = [&](Var part) {
    return closure.trip.has_value() && !closure.starts_shapeless && part->is(ops::input);
  };
  return concat_but_for_empty(
      site.inputs(), site.opset < 4 ? site.integer("axis", 1) : site.integer("axis"), is_carried);
}

/// Exporters cut a bound out of a list, as in `offsets[i:i + 1]`, which leaves its length open.
inline Index sliced_axis_count(Site& site, Span<Var> lists) {
  for (const Var list : lists)
    if (list.has_value() && list->is_static()) return lesser<Index>(list.extent(0), max_rank);
  return site.input().rank() == 1 ? 1 : unknown;
}

/// Where only the run knows how many axes are cut, all are, and the others from end to end.
inline Var slice_of_all_axes(Var x, Var starts, Var ends, Var axes, Var steps) {
  Graph& graph = x.graph();
  const Var places = axes.has_value() ? axes : range(reshape(shape_of(starts), IntSpan()));
  const auto spread = [&](Var list, Index otherwise) {
    const Var all = graph.integers(Ints::filled(x.rank(), otherwise));
    return list.has_value() ? scatter_elements(all, places, list) : all;
  };
  return graph.add(ops::slice, {x, spread(starts, 0), spread(ends, to_end),
                                graph.integers(iota(0, x.rank())), spread(steps, 1)});
}

inline Results import_slice(Site& site) {
  Var starts = site.required_list("starts", 1, 10);
  Var ends = site.required_list("ends", 2, 10);
  Var axes = site.list("axes", 3, 10);
  Var steps = site.opset >= 10 ? site.list("steps", 4, 10) : Var();
  const Index count = sliced_axis_count(site, {starts, ends, axes, steps});
  if (count == unknown) return slice_of_all_axes(site.input(), starts, ends, axes, steps);
  for (Var* list : {&starts, &ends, &axes, &steps})
    if (list->has_value() && !(*list)->is_static()) *list = reshape(*list, IntSpan{count});
  if (!axes.has_value()) axes = site.graph.integers(iota(0, count));
  if (!steps.has_value()) steps = site.graph.integers(Ints::filled(count, 1));
  return site.graph.add(ops::slice, {site.input(), starts, ends, axes, steps});
}

/// Cuts x into pieces whose lengths are the elements of `lengths`.
inline Vec<Var> split_by(Site& site, Var x, Index axis, Var lengths) {
  const Index count = fixed_extent(lengths, 0, "the number of pieces");
  // A list too long for shape rules to follow can still be read here, if the file fixes it.
  const Array stored = site.stored_value(lengths);
  Vec<Var> bounds{site.graph.integers({0})};
  Var is_wrong = site.graph.scalar(DType::boolean, false);
  for (Index i = 0; i < count; ++i) {
    const Var length =
        stored.has_value() ? site.graph.integers({stored.get<Index>(i)}) : element_of(lengths, i);
    is_wrong = is_wrong | (length < 0);
    bounds.push_back(bounds.back() + length);
  }
  x = site.checked(x, is_wrong | (bounds.back() != extent_of(x, axis)),
                   "the pieces do not add up to the axis");
  Vec<Var> pieces;
  for (Index i = 0; i < count; ++i)
    pieces.push_back(slice_between(x, axis, bounds[i], bounds[i + 1]));
  return pieces;
}

/// `count` pieces of that length, of which the last may be shorter.
inline Vec<Var> split_evenly(Var x, Index axis, Var length, Index count) {
  Vec<Var> pieces;
  for (Index i = 0; i < count; ++i)
    pieces.push_back(slice_between(x, axis, length * i, length * (i + 1)));
  return pieces;
}

inline Results import_split(Site& site) {
  Var x = site.input();
  const Index axis = site.axis(0, x.rank());
  const Index count = site.output_count();
  const Var lengths = site.list("split", 1, 13);
  const bool has_lengths = lengths.has_value() && lengths.extent(0) != 0;
  if (count == 0 || site.integer("num_outputs", count) != count)
    fail("'num_outputs' is not the number of outputs, ", count);
  if (has_lengths) return split_by(site, x, axis, reshape(lengths, IntSpan{count}));
  const Var extent = extent_of(x, axis);
  if (site.opset < 18) x = site.checked(x, extent % count != 0, "the axis does not split evenly");
  return split_evenly(x, axis, (extent + (count - 1)) / count, count);
}

/// Spreads amounts for some axes, before and then after, over all axes.
inline Var pads_for_all_axes(Var pads, Var axes, Index rank) {
  Graph& graph = pads.graph();
  const Var none =
      internals(graph).literal_from_words(DType::i64, {2, rank}, Ints::filled(2 * rank, 0));
  const Var places = stack({axes, axes}, 0);
  const Var amounts = reshape(pads, shape_of(places));
  return folded(as_vector(scatter_elements(none, places, amounts, 1)));
}

inline Results import_pad(Site& site) {
  const Var x = site.input();
  const std::string_view name = site.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const PadMode mode = name == "constant" ? PadMode::constant
                       : name == "edge"   ? PadMode::edge
                       : name == "wrap"   ? PadMode::wrap
                                          : PadMode::reflect;
  Var pads = site.required_list(site.opset < 2 ? "paddings" : "pads", 1, 11);
  if (site.opset >= 18 && site.has(3))
    pads = pads_for_all_axes(pads, site.list("axes", 3, 18), x.rank());
  const Var fill = site.opset < 11 ? site.graph.scalar(x.dtype(), site.real("value", 0))
                                   : as_scalar(site.input_or(2, x.dtype(), 0));
  return site.graph.add(ops::pad, {x, pads, fill}, ops::Pad{mode});
}

inline Results import_center_crop_pad(Site& site) {
  Var x = site.input();
  const Ints axes = site.integers("axes", iota(0, x.rank()));
  const Var target = reshape(as_int64(site.input(1)), IntSpan{axes.size()});
  for (Index i = 0; i < axes.size(); ++i) {
    const Index axis = checked_axis(axes[i], x.rank());
    const Var growth = element_of(target, i) - extent_of(x, axis);
    const Var before = growth / 2;
    x = pad_axis(x, axis, before, growth - before);
  }
  return x;
}

/// Repeats x along one axis.
inline Var tile_axis(Var x, Index axis, Var count) {
  if (count->has_integers() && count->traced[0] == 1) return x;
  const Var extent = extent_of(x, axis);
  const Var copies = expand(unsqueeze(x, {axis}), shape_with(x, axis, {count, extent}));
  return reshape(copies, shape_with(x, axis, {count * extent}));
}

inline Results import_tile(Site& site) {
  Var x = site.input();
  const Var counts = reshape(site.input(1), IntSpan{x.rank()});
  for (Index axis = 0; axis < x.rank(); ++axis) x = tile_axis(x, axis, element_of(counts, axis));
  return x;
}

inline Results import_depth_to_space(Site& site) {
  const Var x = with_rank(site.input(), 4, "the input");
  const Index block = site.positive("blocksize");
  const Var batch = extent_of(x, 0);
  const Var channels = extent_of(x, 1) / (block * block);
  const Var space = extents_of(x, 2, 4);
  const Var moved =
      site.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape_to(x, {batch, block, block, channels, space}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape_to(x, {batch, channels, block, block, space}), {0, 1, 4, 2, 5, 3});
  return reshape_to(moved, {batch, channels, space * block});
}

inline Results import_space_to_depth(Site& site) {
  const Var x = with_rank(site.input(), 4, "the input");
  const Index block = site.positive("blocksize");
  const Var rows = extent_of(x, 2) / block;
  const Var columns = extent_of(x, 3) / block;
  const Var blocks = reshape_to(x, {extents_of(x, 0, 2), rows, block, columns, block});
  const Var moved = site.choice("mode", {"DCR", "CRD"}) == "DCR"
                        ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                        : transpose(blocks, {0, 1, 3, 5, 2, 4});
  return reshape_to(moved, {extent_of(x, 0), extent_of(x, 1) * (block * block), rows, columns});
}

inline constexpr Entry layout_entries[] = {
    {"CenterCropPad", 18, "axes", import_center_crop_pad},
    {"Concat", 1, "axis", import_concat},
    {"DepthToSpace", 1, "blocksize mode", import_depth_to_space},
    {"Expand", 8, "", [](Site& site) -> Results { return expand(site.input(), site.input(1)); }},
    {"Flatten", 1, "axis",
     [](Site& site) -> Results { return flatten(site.input(), site.integer("axis", 1)); }},
    {"Pad", 1, "mode paddings pads value", import_pad},
    {"Reshape", 1, "allowzero shape", import_reshape},
    {"Slice", 1, "axes ends starts", import_slice},
    {"SpaceToDepth", 1, "blocksize mode", import_space_to_depth},
    {"Split", 1, "axis num_outputs split", import_split},
    {"Squeeze", 1, "axes", import_squeeze},
    {"Tile", 6, "", import_tile},
    {"Transpose", 1, "perm", import_transpose},
    {"Unsqueeze", 1, "axes",
     [](Site& site) -> Results {
       return unsqueeze_by(site.input(), site.required_list("axes", 1, 13));
     }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
