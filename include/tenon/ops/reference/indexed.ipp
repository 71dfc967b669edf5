#pragma once

#include <tenon/ops/indexed.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Calls `visit(position in the data, position in the picked tensor)` for each element.
template <class Visit> void for_each_indexed_element(const Call& call, const Visit& visit) {
  const IntSpan shape = call.operands[0].shape;
  const ArrayView indices = call.operands[1];
  const Index along = call.attributes.as<ops::Axis>().axis;
  for (Position at(indices.shape); at; ++at) {
    const Index index = checked_index(indices.get<Index>(at.flat()), shape[along]);
    visit(flatten_position(shape, [&](Index axis) { return axis == along ? index : at[axis]; }),
          at.flat());
  }
}

template <class Visit>
void for_each_tuple_element(const Call& call, Index batch_axes, const Visit& visit) {
  const ArrayView indices = call.operands[1];
  const IntSpan indexed = call.operands[0].shape.from(batch_axes);
  const IntSpan tuples = indices.shape.first(indices.rank() - 1);
  const Index length = indices.shape.back();
  const Index slice = product(indexed.from(length));
  for (Index tuple = 0; tuple < product(tuples); ++tuple) {
    Index start = tuple / product(tuples.from(batch_axes));
    for (Index axis = 0; axis < length; ++axis)
      start = start * indexed[axis] +
              checked_index(indices.get<Index>(tuple * length + axis), indexed[axis]);
    for (Index i = 0; i < slice; ++i) visit(start * slice + i, tuple * slice + i);
  }
}

inline auto element_gatherer(const Call& call) {
  return
      [&call](Index from, Index to) { copy_elements(call.results[0], to, call.operands[0], from); };
}

/// Starts the result as a copy of the data, and returns what applies one update to it.
inline auto element_scatterer(const Call& call, Combine combine) {
  const ArrayView result = call.results[0];
  const ArrayView updates = call.operands[2];
  copy_elements(result, 0, call.operands[0], 0, result.size());
  return [=](Index to, Index from) {
    if (combine == Combine::replace) return copy_elements(result, to, updates, from);
    const Reduction reduction = combine == Combine::add   ? Reduction::sum
                                : combine == Combine::mul ? Reduction::prod
                                : combine == Combine::min ? Reduction::min
                                                          : Reduction::max;
    with_wide_type(result.dtype, [&]<class Wide>(Wide) {
      result.set(to, accumulate(reduction, result.get<Wide>(to), updates.get<Wide>(from)));
    });
  };
}

TENON_DECL void reference_gather_elements(const Call& call) {
  for_each_indexed_element(call, element_gatherer(call));
}

TENON_DECL void reference_scatter_elements(const Call& call) {
  for_each_indexed_element(
      call, element_scatterer(call, call.attributes.as<ops::ScatterElements>().combine));
}

TENON_DECL void reference_gather_nd(const Call& call) {
  for_each_tuple_element(call, call.attributes.as<ops::GatherNd>().batch_axes,
                         element_gatherer(call));
}

TENON_DECL void reference_scatter_nd(const Call& call) {
  for_each_tuple_element(call, 0,
                         element_scatterer(call, call.attributes.as<ops::ScatterNd>().combine));
}

} // namespace tenon::inline TENON_ABI::detail
