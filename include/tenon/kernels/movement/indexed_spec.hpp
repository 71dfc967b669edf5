// A gather or a scatter of any kind.
//
// Both walk over the values: the output of a gather, or the updates of a scatter. Each value has a
// tuple of indices that, with the value's own position, gives its place in the data. An operand's
// stride is 0 along the axes that it does not depend on.
#pragma once

#include <tenon/core/dtype.hpp>
#include <tenon/core/function.hpp>
#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/walk.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int max_indexed_axes = 8;

/// An axis of the data that an index selects along. A negative index counts from its end.
struct IndexedAxis {
  Index extent = 0;
  Index stride = 0;
};

/// Strides are over `shape`, which is that of the values.
struct Indexing {
  Ints shape;
  Ints value_strides;
  Ints index_strides;
  Ints data_strides;
  Vec<IndexedAxis> axes;
  Index tuple_stride = 1; ///< between the indices of one tuple
  DType type = DType::f32;
  DType index_type = DType::i64; ///< int32 or int64
  /// What a scatter makes of the old element and the update: `add`, `mul`, `min`, `max`, or with
  /// `none`, the update. All but `none` need float32, float64, int32 or int64.
  Function combine = Function::none;
};

struct IndexedSpec {
  /// `order` is a dense stand-in that sets the order of the walk.
  enum Operand : std::uint8_t { order, values, indices, data, operand_count };

  bool fits = false;
  Index tiles = 0;
  Walk<operand_count, max_indexed_axes> walk;
  Index depth = 0;
  Index tuple_stride = 1;
  IndexedAxis axes[max_indexed_axes] = {};
  DType type = DType::f32;
  Index element_bytes = 4;
  DType index_type = DType::i64;
  Function combine = Function::none;

  /// Whether the columns of a tile share one tuple and are contiguous on both sides.
  constexpr bool moves_rows() const {
    const auto& stride = walk.col().stride;
    return stride[indices] == 0 && stride[values] == 1 && stride[data] == 1;
  }
};

/// `order` holds dense strides: those of a gather's output, or row-major ones for a scatter.
constexpr IndexedSpec indexed_spec(const Indexing& indexing, IntSpan order) {
  IndexedSpec spec{.walk = {},
                   .depth = indexing.axes.size(),
                   .tuple_stride = indexing.tuple_stride,
                   .type = indexing.type,
                   .element_bytes = size_of(indexing.type),
                   .index_type = indexing.index_type,
                   .combine = indexing.combine};
  spec.fits = spec.depth <= max_indexed_axes;
  if (!spec.fits || indexing.shape.contains(0)) return spec;
  for (Index i = 0; i < spec.depth; ++i) spec.axes[i] = indexing.axes[i];
  spec.fits =
      arrange(spec.walk, indexing.shape,
              {order, indexing.value_strides, indexing.index_strides, indexing.data_strides}, 0);
  // Moving so short a row takes longer than looking its index up again for each element.
  if (spec.moves_rows() && spec.walk.row().stride[IndexedSpec::indices] != 0)
    spec.walk.prefer_long_rows();
  spec.walk.cut(elements_per_task, elements_per_task);
  spec.tiles = spec.walk.count_tiles(false);
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
