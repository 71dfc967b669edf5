// Operators that make tensors from attributes and sizes.
#pragma once

#include <tenon/io/onnx/import/four_bit.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/sources.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Array constant_value(const proto::Attribute& attribute) {
  switch (attribute.kind) {
  case AttributeKind::t: return to_array(attribute.tensors[0]);
  case AttributeKind::sparse_tensor: return to_array(attribute.sparse_tensors[0]);
  case AttributeKind::f: return Array::of<float>({}, {attribute.f});
  case AttributeKind::i: return Array::of<Index>({}, {attribute.i});
  case AttributeKind::ints: return Array::of<Index>({attribute.ints.size()}, attribute.ints);
  default: return Array::of<float>({std::ssize(attribute.floats)}, attribute.floats);
  }
}

inline const proto::Attribute& constant_attribute(Site& site) {
  constexpr std::pair<std::string_view, AttributeKind> others[] = {
      {"sparse_value", AttributeKind::sparse_tensor},
      {"value_float", AttributeKind::f},
      {"value_floats", AttributeKind::floats},
      {"value_int", AttributeKind::i},
      {"value_ints", AttributeKind::ints}};
  for (const auto& [name, kind] : others)
    if (site.is_set(name)) return site.attribute(name, kind);
  return site.attribute("value", AttributeKind::t);
}

inline Results import_constant(Site& site) {
  const proto::Attribute& given = constant_attribute(site);
  const std::string name = site.wants(0) ? site.scope.context.prefix + site.node.outputs[0] : "";
  const Var value =
      site.scope.importer.stored(&given, name, false, [&] { return constant_value(given); });
  if (value->is(ops::param)) value.graph().note_weight(note::constant, value->name);
  return as_four_bit(site.scope.closure.reach(value),
                     given.kind == AttributeKind::t &&
                         proto::has_four_bits(given.tensors[0].data_type));
}

inline Results import_constant_of_shape(Site& site) {
  if (!site.is_set("value")) return zeros(DType::f32, site.input());
  return expand(make_literal(site.graph, site.tensor("value").reshaped({})), site.input());
}

inline Results import_shape(Site& site) {
  const Var x = site.input();
  const SliceRange axes =
      slice_range(x.rank(), site.integer("start", 0), site.integer("end", to_end), 1);
  return extents_of(x, axes.start, axes.start + axes.count);
}

inline Results import_range(Site& site) {
  site.ignore("stash_type"); // No element is computed from the one before it.
  Vec<Var> bounds;
  for (Index i = 0; i < 3; ++i) bounds.push_back(as_scalar(site.sizing_input(i)));
  for (Var& bound : bounds) bound = folded(bound);
  return site.graph.add(ops::range, bounds);
}

inline Results import_eye_like(Site& site) {
  const Var x = with_rank(site.input(), 2, "the input");
  return cast(diagonal_offsets(x) == site.integer("k", 0), site.dtype("dtype", x.dtype()));
}

inline Results import_trilu(Site& site) {
  const Var x = with_rank(site.input(), 2, max_rank, "the input");
  return triangle_of(x, as_scalar(site.input_or(1, DType::i64, 0)), site.flag("upper", true));
}

inline Results import_one_hot(Site& site) {
  Var indices = cast(site.input(), DType::i64);
  const Var depth = as_scalar(as_int64(site.sizing_input(1)));
  const Var values = reshape(site.input(2), IntSpan{2});
  const Index axis = site.axis(-1, indices.rank() + 1);
  if (site.opset >= 11) indices = counted_from_start(indices, depth);
  return where(is_each_class(indices, depth, axis), pick(values, 1), pick(values, 0));
}

inline constexpr Entry source_entries[] = {
    {"Constant", 1, "sparse_value value value_float value_floats value_int value_ints",
     import_constant},
    {"ConstantOfShape", 9, "value", import_constant_of_shape},
    {"EyeLike", 9, "dtype k", import_eye_like},
    {"OneHot", 9, "axis", import_one_hot},
    {"Range", 11, "stash_type", import_range},
    {"Shape", 1, "end start", import_shape},
    {"Size", 1, "",
     [](Site& site) -> Results {
       return as_scalar(count_of(site.input(), 0, site.input().rank()));
     }},
    {"Trilu", 14, "upper", import_trilu},
};

} // namespace tenon::inline TENON_ABI::detail::importer
