// Operators that find or follow indices, in standard ONNX.
#pragma once

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/non_max_suppression.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/ops/unique.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline Fields combine_fields(Combine combine) {
  switch (combine) {
  case Combine::replace: return {};
  case Combine::add: return {text_field("reduction", "add")};
  case Combine::mul: return {text_field("reduction", "mul")};
  case Combine::min: return {text_field("reduction", "min")};
  default: return {text_field("reduction", "max")};
  }
}

inline Names write_scatter_elements(const NodeExport& e) {
  Fields fields = combine_fields(e.node.attributes.as<ops::ScatterElements>().combine);
  fields.push_back(int_field("axis", e.node.attributes.as<ops::Axis>().axis));
  return e.with(fields);
}

/// GatherND and ScatterND take only int64 indices.
inline Names with_index_tuples(const NodeExport& e, Fields fields) {
  Names operands = e.operands;
  operands[1] = e.out.cast(operands[1], e.operand(1).dtype, DType::i64);
  return {e.out.emit(e.op_type, operands, std::move(fields))};
}

inline Names write_gather_nd(const NodeExport& e) {
  return with_index_tuples(
      e, {int_field("batch_dims", e.node.attributes.as<ops::GatherNd>().batch_axes)});
}

inline Names write_scatter_nd(const NodeExport& e) {
  return with_index_tuples(e, combine_fields(e.node.attributes.as<ops::ScatterNd>().combine));
}

inline Names write_cumsum(const NodeExport& e) {
  const std::string axis =
      e.out.constant(Array::of<Index>({}, {e.node.attributes.as<ops::Axis>().axis}));
  return {e.out.emit("CumSum", {e.operands[0], axis})};
}

inline Names write_top_k(const NodeExport& e) {
  const Fields fields = {int_field("largest", e.node.attributes.as<ops::TopK>().largest ? 1 : 0)};
  return {e.out.emit_several("TopK", e.operands, fields, 2)[1]};
}

inline Names write_unique(const NodeExport& e) {
  const Fields fields = {int_field("axis", 0),
                         int_field("sorted", e.node.attributes.as<ops::Unique>().sorted ? 1 : 0)};
  // Any order-keeping type will do, as only positions are used, and runtimes have these two.
  const DType dtype = e.operand(0).dtype;
  const DType common = dtype == DType::u64 ? dtype : is_floating(dtype) ? DType::f64 : DType::i64;
  const Names results =
      e.out.emit_several("Unique", {e.out.cast(e.operands[0], dtype, common)}, fields, 4);
  return {results.begin() + 1, results.end()};
}

inline constexpr Types halves = types(DType::f16, DType::bf16);

inline constexpr Export indexed_exports[] = {
    {&ops::gather, "Gather", 0, write_with_axis},
    {&ops::gather_elements, "GatherElements", 0, write_with_axis},
    {&ops::gather_nd, "GatherND", 0, write_gather_nd},
    {&ops::scatter_elements, "ScatterElements", halves, write_scatter_elements},
    {&ops::scatter_nd, "ScatterND", halves, write_scatter_nd},
    {&ops::cumsum, {}, uncommon, write_cumsum},
    {&ops::range, "Range", uncommon | types(DType::f16, DType::u64)},
    {&ops::top_k, {}, uncommon, write_top_k},
    {&ops::non_zero, "NonZero"},
    {&ops::unique, {}, 0, write_unique},
    {&ops::non_max_suppression, "NonMaxSuppression"},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
