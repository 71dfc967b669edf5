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

inline BlockGrid checked_grid(DType dtype, IntSpan shape, BlockShape block) {
  const std::string_view fault = is_floating(dtype) ? fault_in_grid(shape, block) : "needs floats";
  if (!fault.empty())
    fail(ErrorKind::bad_input, describe(dtype, shape), " in blocks of ", block.rows, 'x',
         block.columns, ": ", fault);
  return BlockGrid::of(shape, block);
}

/// The pattern of a sparse tensor's three arrays, once it is known to be sound.
inline BlockPattern checked_pattern(IntSpan shape, ArrayView values, ArrayView columns,
                                    ArrayView row_starts) {
  if (values.rank() != 3)
    fail(ErrorKind::bad_input, "the values are ", describe(values.shape), ", not a list of blocks");
  const BlockGrid grid = checked_grid(values.dtype, shape, {values.shape[1], values.shape[2]});
  if (columns.size() != values.shape[0] || row_starts.size() != grid.rows() + 1)
    fail(ErrorKind::bad_input, columns.size(), " columns and ", row_starts.size(),
         " row starts do not fit blocks ", describe(values.shape), " in a shape of ",
         describe(shape));
  const BlockPattern pattern{grid, values.shape[0], columns.values<BlockIndex>().data(),
                             row_starts.values<BlockIndex>().data()};
  pattern.check();
  return pattern;
}

inline BlockPattern checked_pattern(const SparseArray& array) {
  return checked_pattern(array.shape, array.values.view(), array.columns.view(),
                         array.row_starts.view());
}

inline void write_dense(const BlockPattern& pattern, ArrayView values, ArrayView dense) {
  std::memset(dense.data, 0, static_cast<std::size_t>(dense.bytes()));
  pattern.for_each_element([&](Index stored, Index at) {
    dense.set(at, dense.get<double>(at) + values.get<double>(stored));
  });
}

/// Makes a `SparseArray` of elements that arrive one row of blocks after another, each by columns.
class SparseBuilder {
public:
  SparseBuilder(DType dtype, IntSpan shape, BlockShape block)
      : grid(checked_grid(dtype, shape, block)), dtype_(dtype), shape_(shape) {}

  const BlockGrid grid;

  void add(Index output, Index input, Index tap, double value) {
    const auto [height, width] = grid.block;
    const auto column = static_cast<BlockIndex>(input / width * grid.taps + tap);
    start_rows_up_to(output / height);
    if (row_starts_.back() == columns_.size() || columns_.back() != column) {
      if (columns_.size() == most_blocks)
        fail(ErrorKind::unsupported, "there are too many blocks for 32-bit indices");
      columns_.push_back(column);
      values_.resize(values_.size() + grid.block.size(), 0);
    }
    values_[((columns_.size() - 1) * height + output % height) * width + input % width] += value;
  }

  SparseArray finish() {
    start_rows_up_to(grid.rows());
    const Array values(dtype_, {columns_.size(), grid.block.rows, grid.block.columns});
    for (Index i = 0; i < values_.size(); ++i) values.set(i, values_[i]);
    return {shape_, values, Array::of<BlockIndex>({columns_.size()}, columns_),
            Array::of<BlockIndex>({row_starts_.size()}, row_starts_)};
  }

private:
  void start_rows_up_to(Index row) {
    while (row_starts_.size() <= row)
      row_starts_.push_back(static_cast<BlockIndex>(columns_.size()));
  }

  DType dtype_;
  Ints shape_;
  Vec<double> values_;
  Vec<BlockIndex> columns_;
  Vec<BlockIndex> row_starts_;
};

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
