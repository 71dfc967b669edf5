// Picking slices along an axis by index.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void trace_gather(Inference& in) {
  if (!in[0].is_traced || in[0].rank() != 1 || !in[1].has_integers()) return;
  const Index extent = in[0].size();
  Ints elements;
  for (const Index index : in[1].traced) {
    // An index out of range is reported when, and if, it runs.
    if (index < -extent || index >= extent) return;
    elements.push_back(in[0].traced[index < 0 ? index + extent : index]);
  }
  in.trace(elements);
}

constexpr void infer_gather(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  if (!require_axis(in, axis, in[0].rank()) || !require_indices(in, 1)) return;
  trace_gather(in);
  in.result(in[0].dtype, concatenated(concatenated(in[0].shape.first(axis), in[1].shape),
                                      in[0].shape.from(axis + 1)));
}

inline void reference_gather(const Call& call) {
  const AroundAxis data(call.operands[0].shape, call.attributes.as<ops::Axis>().axis);
  const ArrayView indices = call.operands[1];
  const Index count = indices.size();
  for (Index outer = 0; outer < data.outer; ++outer) {
    for (Index i = 0; i < count; ++i) {
      const Index from = data.flat(outer, checked_index(indices.get<Index>(i), data.extent), 0);
      copy_elements(call.results[0], (outer * count + i) * data.inner, call.operands[0], from,
                    data.inner);
    }
  }
}

} // namespace detail

namespace ops {
/// (x, indices): NumPy's `take`.
inline constexpr Op gather = detail::built_in({.name = "gather",
                                               .min_operands = 2,
                                               .attributes = fields_of<Axis>,
                                               .infer = detail::infer_gather,
                                               .reference = detail::reference_gather,
                                               .padding = detail::resolves_indices,
                                               .spell = detail::spell_as_defined});
} // namespace ops

/// NumPy's `take`: `gather<0>(table, tokens)` looks up rows. A negative index counts from the end,
/// and one out of range is an `Error`.
constexpr Var gather(Var x, Var indices, Index axis = 0) {
  return x.graph().add(ops::gather, {x, indices}, ops::Axis{detail::absolute_axis(axis, x.rank())});
}

TENON_TYPED(gather, (Index Axis = 0), Axis)

} // namespace tenon::inline TENON_ABI
