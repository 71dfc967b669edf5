// A tensor of which only some blocks are stored.
#pragma once

#include <tenon/core/array.hpp>
#include <tenon/core/block_pattern.hpp>

namespace tenon::inline TENON_ABI {

/// Block-sparse rows, of which CSR is the case of 1x1 blocks. The shape is [outputs, inputs], with
/// a window after that for a convolution. Blocks that overhang it are padded.
struct SparseArray {
  Ints shape;
  Array values;     ///< [blocks, block rows, block columns]
  Array columns;    ///< int32: for each block, its place in its row
  Array row_starts; ///< int32: where each row of blocks starts, then where the last one ends

  /// Keeps the blocks that are not all zero. `dense` holds floats, along two axes or more.
  ///
  ///     const auto csr = SparseArray::from_dense(Array::of<float>({2, 2}, {0, 5, 0, 0}));
  TENON_DECL static SparseArray from_dense(const Array& dense, BlockShape block = {});

  /// A matrix from its entries, in any order. Repeated ones are summed, and one outside `shape` is
  /// an error.
  ///
  ///     const auto csr = SparseArray::from_coo({2, 2}, {0}, {1}, Array::of<float>({1}, {5}));
  TENON_DECL static SparseArray from_coo(IntSpan shape, IntSpan rows, IntSpan columns,
                                         const Array& values, BlockShape block = {});

  BlockShape block() const { return {values.shape()[1], values.shape()[2]}; }
  /// The tensor with its zeros written out; an error if the three arrays do not agree.
  TENON_DECL Array to_dense() const;
  /// The same tensor with room for exactly that many blocks, as a declared graph takes it; an error
  /// if it has more.
  TENON_DECL SparseArray with_capacity(Index capacity) const;
};

namespace detail {

TENON_DECL BlockGrid checked_grid(DType dtype, IntSpan shape, BlockShape block);

/// The pattern of a sparse tensor's three arrays, once it is known to be sound.
TENON_DECL BlockPattern checked_pattern(IntSpan shape, ArrayView values, ArrayView columns,
                                        ArrayView row_starts);
TENON_DECL BlockPattern checked_pattern(const SparseArray& array);

TENON_DECL void write_dense(const BlockPattern& pattern, ArrayView values, ArrayView dense);

/// Calls `visit(block number, output, input, tap)` for each element, block after block.
template <class Visit> void for_each_by_blocks(const BlockGrid& grid, const Visit& visit) {
  const auto [height, width] = grid.block;
  Index number = 0;
  for (Index top = 0; top < grid.outputs; top += height)
    for (Index left = 0; left < grid.inputs; left += width)
      for (Index tap = 0; tap < grid.taps; ++tap, ++number)
        for (Index output = top; output < lesser(top + height, grid.outputs); ++output)
          for (Index input = left; input < lesser(left + width, grid.inputs); ++input)
            visit(number, output, input, tap);
}

} // namespace detail

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/core/sparse_array.ipp>
#endif
