// Sequences and optionals, within a model. See value.hpp for how they are held.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/ops/layout.hpp>
#include <tenon/io/onnx/import/ops/reductions.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/io/onnx/import/subgraph.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline constexpr Index max_listed_items = 4096;

inline Value list_of(Span<Var> items) { return {Value::Kind::list, items}; }

inline Value sequence_input(Site& site, Index i = 0) {
  if (!site.value(i).is_sequence()) fail("input ", i, " must be a sequence");
  return site.value(i);
}

struct Packed {
  Var elements;
  Var shapes;

  explicit Packed(const Value& value) : elements(value.parts[0]), shapes(value.parts[1]) {}

  Var length() const { return extent_of(shapes, 0); }

  /// The product of each item's extents from `axis` on.
  Var sizes(Index axis = 0) const { return prod(slice(shapes, 1, axis), {1}); }

  /// Where the item at that position starts among the elements. Only the look-up depends on the
  /// position, so a loop that reads a sequence does the rest once.
  Var offset(Var position) const {
    return gather(concat({shapes.graph().integers({0}), cumsum(sizes())}, 0), position);
  }

  Var item(Var position) const {
    const Var start = offset(position);
    return reshape(slice_between(elements, 0, start, offset(position + 1)),
                   gather(shapes, position));
  }

  /// An item near the end needs no look at those before it. `back` is 1 for the last.
  Var item_from_end(Index back, Var position) const {
    const Var shape = gather(shapes, position);
    const Var start = extent_of(elements, 0) - sum(prod(slice(shapes, 0, -back), {1}));
    return reshape(slice_between(elements, 0, start, start + prod(shape)), shape);
  }

  /// With the items from `first` to just before `last` replaced.
  Value spliced(Var first, Var last, const Packed& middle) const {
    const auto splice = [](Var all, Var from, Var to, Var part) {
      return concat({slice_between(all, 0, 0, from), part, slice_between(all, 0, to, to_end)}, 0);
    };
    return {Value::Kind::packed,
            {splice(elements, offset(first), offset(last), middle.elements),
             splice(shapes, first, last, middle.shapes)}};
  }

  /// For each element of the items joined along `axis`, where it lies among the elements. The
  /// result is a matrix whose rows count the axes before that one.
  Var sources_when_joined(Index axis, Var rows) const {
    const Var widths = sizes(axis);
    const Var ends = cumsum(widths);
    const Var starts = ends - widths;
    const Var columns = range(sum(widths));
    const Var marks = scatter_elements(zeros(DType::i64, extent_of(columns, 0) + 1), ends,
                                       full_like(ends, 1), 0, Combine::add);
    const Var owner = slice(cumsum(marks), 0, 0, -1);
    const Var in_first_row = columns + gather(starts * (rows - 1), owner);
    return in_first_row + along(range(rows), 0, 2) * gather(widths, owner);
  }
};

inline Packed packed_input(Site& site, const Value& model) {
  if (is_empty_list(model)) fail("the sequence is empty");
  return Packed(packed_like(site.graph, sequence_input(site), model));
}

inline Var sequence_length(Graph& graph, const Value& sequence) {
  if (sequence.kind == Value::Kind::list) return graph.scalar(DType::i64, sequence.parts.size());
  return as_scalar(Packed(sequence).length());
}

/// Input `i` as a position that is not negative, and at most `beyond` past the last item.
inline Var position_input(Site& site, Index i, Index beyond) {
  const Var length = sequence_length(site.graph, sequence_input(site));
  const Var given = site.has(i) ? as_int64(as_scalar(site.input(i))) : length + (beyond - 1);
  const Var position = where(given < 0, given + length, given);
  const Var is_outside = (position < 0) | (position >= length + beyond);
  return site.checked(position, is_outside, "the position is outside the sequence");
}

inline bool is_listed(const Value& sequence, Var position) {
  return sequence.kind == Value::Kind::list && position->has_integers();
}

inline Results import_sequence_at(Site& site) {
  const Value sequence = sequence_input(site);
  if (!site.has(1)) fail("the position is missing");
  const Var position = position_input(site, 1, 0);
  if (is_listed(sequence, position)) return sequence.parts[position->traced[0]];
  const auto is_like_first = [&](Var item) {
    return must_equal(item.shape(), sequence.parts[0].shape());
  };
  if (sequence.kind == Value::Kind::list &&
      std::all_of(sequence.parts.begin(), sequence.parts.end(), is_like_first))
    return gather(stack(sequence.parts, 0), position);
  const Var given = as_int64(site.input(1));
  if (given->has_integers() && given->traced[0] < 0)
    return packed_input(site, sequence).item_from_end(-given->traced[0], position);
  return packed_input(site, sequence).item(position);
}

inline Results import_sequence_insert(Site& site) {
  Value sequence = sequence_input(site);
  const Var position = position_input(site, 2, 1);
  if (is_listed(sequence, position)) {
    sequence.parts.insert(position->traced[0], site.input(1));
    return sequence;
  }
  const Value item = list_of({site.input(1)});
  const Packed all = packed_input(site, item);
  const Packed one(packed_like(site.graph, item, item));
  if (site.has(2)) return all.spliced(position, position, one);
  return Value(Value::Kind::packed,
               {concat({all.elements, one.elements}, 0), concat({all.shapes, one.shapes}, 0)});
}

inline Results import_sequence_erase(Site& site) {
  Value sequence = sequence_input(site);
  const Var position = position_input(site, 1, 0);
  if (is_listed(sequence, position)) {
    sequence.parts.erase(position->traced[0]);
    return sequence;
  }
  const Packed all = packed_input(site, sequence);
  return all.spliced(position, position + 1,
                     Packed(packed_like(site.graph, list_of({}), sequence)));
}

inline Results import_concat_from_sequence(Site& site) {
  const Value sequence = sequence_input(site);
  const bool stacks = site.flag("new_axis");
  if (sequence.kind == Value::Kind::list)
    return stacks ? stack(sequence.parts, site.integer("axis"))
                  : concat_but_for_empty(sequence.parts, site.integer("axis"),
                                         [](Var) { return false; });
  const Packed all(sequence);
  const Index rank = all.shapes.extent(1);
  const Index axis = checked_axis(site.integer("axis"), rank + (stacks ? 1 : 0));
  if (all.shapes->is(ops::expand) && all.shapes.operand(0)->has_integers() &&
      all.shapes.operand(0).shape() == IntSpan{rank}) {
    // Items of one known shape need no look at the data.
    const Ints item = all.shapes.operand(0)->traced;
    const Var items = move_axis(reshape_to(all.elements, {all.length(), item}), 0, axis);
    if (stacks) return items;
    return reshape_to(items, {Ints(item.span().first(axis)), all.length() * item[axis],
                              Ints(item.span().from(axis + 1))});
  }
  const Var shapes = site.checked(all.shapes, all.length() == 0, "the sequence is empty");
  const Var first = pick(shapes, 0);
  const Var is_joined = site.graph.integers(iota(0, rank)) == (stacks ? -1 : axis);
  const Var elements =
      site.checked(all.elements, amax(~is_joined & (shapes != first)), "the items differ in shape");
  if (stacks) return move_axis(reshape_to(elements, {all.length(), first}), 0, axis);
  const Var shape = where(is_joined, sum(shapes, {0}), first);
  if (axis == 0) return reshape(elements, shape);
  const Var sources = all.sources_when_joined(axis, prod(slice(first, 0, 0, axis)));
  return reshape(gather(elements, sources), shape);
}

/// Cuts x into a number of pieces that only the run knows.
inline Value split_to_packed(Site& site, Var x, Index axis, Var lengths, bool keeps_axis) {
  x = site.checked(x, (sum(lengths) != extent_of(x, axis)) | (amin(lengths) < 0),
                   "the pieces do not add up to the axis");
  const Var is_cut = site.graph.integers(iota(0, x.rank())) == axis;
  const Var flat = as_vector(x);
  Value pieces(Value::Kind::packed, {flat, where(is_cut, along(lengths, 0, 2), shape_of(x))});
  const Var places = Packed(pieces).sources_when_joined(axis, count_of(x, 0, axis));
  if (axis != 0) pieces.parts[0] = scatter_elements(flat, as_vector(places), flat);
  if (!keeps_axis)
    pieces.parts[1] =
        gather(pieces.parts[1],
               site.graph.integers(concatenated(iota(0, axis), iota(axis + 1, x.rank()))), 1);
  return pieces;
}

inline Results import_split_to_sequence(Site& site) {
  const Var x = site.input();
  const Index axis = site.axis(0, x.rank());
  const Var given = with_rank(as_int64(site.input_or(1, DType::i64, 1)), 0, 1, "'split'");
  // The specification ignores 'keepdims' beside a 'split', but PyTorch's `unbind` gives both.
  const bool keeps_axis =
      site.flag("keepdims", true) || !given->has_integers() || given->traced != IntSpan{1};
  if (given.rank() == 1) {
    if (given->is_static() && given->size() <= max_listed_items)
      return list_of(split_by(site, x, axis, given));
    return split_to_packed(site, x, axis, given, true);
  }
  const Var length = site.checked(given, given < 1, "'split' is not positive");
  const Var extent = extent_of(x, axis);
  const Var count = (extent + length - 1) / length;
  if (!count->has_integers() || count->traced[0] > max_listed_items)
    return split_to_packed(site, x, axis, min(extent - range(count) * length, length), keeps_axis);
  Vec<Var> pieces = split_evenly(x, axis, length, count->traced[0]);
  for (Var& piece : pieces) piece = keeps_axis ? piece : squeeze(piece, {axis});
  return list_of(pieces);
}

inline Results import_sequence_map(Site& site) {
  const proto::Graph& body = site.body("body");
  const Index length = sequence_input(site).parts.size();
  auto results = Vec<Value>::filled(static_cast<Index>(body.outputs.size()), list_of({}));
  for (Index i = 0; i < site.input_count(); ++i) {
    const Value input = site.value(i);
    if (input.kind == Value::Kind::packed)
      fail(ErrorKind::unsupported,
           "a sequence whose length only the run knows is not supported here");
    if (input.is_sequence() && input.parts.size() != length) fail("the sequences differ in length");
  }
  for (Index item = 0; item < length; ++item) {
    Vec<Value> arguments;
    for (Index i = 0; i < site.input_count(); ++i)
      arguments.push_back(site.value(i).is_sequence() ? site.value(i).parts[item] : site.input(i));
    const Vec<Value> outputs = inline_body(body, site.scope, arguments);
    for (Index i = 0; i < outputs.size(); ++i) results[i].parts.push_back(outputs[i].tensor());
  }
  return results;
}

inline constexpr Entry sequence_entries[] = {
    {"ConcatFromSequence", 11, "axis new_axis", import_concat_from_sequence},
    {"Optional", 15, "type",
     [](Site& site) -> Results {
       site.ignore("type"); // An empty optional is never read.
       return site.value(0);
     }},
    {"OptionalGetElement", 15, "",
     [](Site& site) -> Results {
       if (!site.has(0)) fail("the optional is empty");
       return site.value(0);
     }},
    {"OptionalHasElement", 15, "",
     [](Site& site) -> Results { return site.graph.scalar(DType::boolean, site.has(0)); }},
    {"SequenceAt", 11, "", import_sequence_at},
    {"SequenceConstruct", 11, "", [](Site& site) -> Results { return list_of(site.inputs()); }},
    {"SequenceEmpty", 11, "dtype",
     [](Site& site) -> Results {
       site.ignore("dtype"); // The first item brings its own.
       return list_of({});
     }},
    {"SequenceErase", 11, "", import_sequence_erase},
    {"SequenceInsert", 11, "", import_sequence_insert},
    {"SequenceLength", 11, "",
     [](Site& site) -> Results { return sequence_length(site.graph, sequence_input(site)); }},
    {"SequenceMap", 17, "body", import_sequence_map},
    {"SplitToSequence", 11, "axis keepdims", import_split_to_sequence},
};

} // namespace tenon::inline TENON_ABI::detail::importer
