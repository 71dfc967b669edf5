#pragma once

#include <algorithm>

#include <tenon/core/sparse_array.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

TENON_DECL BlockGrid checked_grid(DType dtype, IntSpan shape, BlockShape block) {
  const std::string_view fault = is_floating(dtype) ? fault_in_grid(shape, block) : "needs floats";
  if (!fault.empty())
    fail(ErrorKind::bad_input, describe(dtype, shape), " in blocks of ", block.rows, 'x',
         block.columns, ": ", fault);
  return BlockGrid::of(shape, block);
}

TENON_DECL BlockPattern checked_pattern(IntSpan shape, ArrayView values, ArrayView columns,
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

TENON_DECL BlockPattern checked_pattern(const SparseArray& array) {
  return checked_pattern(array.shape, array.values.view(), array.columns.view(),
                         array.row_starts.view());
}

TENON_DECL void write_dense(const BlockPattern& pattern, ArrayView values, ArrayView dense) {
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

} // namespace detail

TENON_DECL SparseArray SparseArray::from_dense(const Array& dense, BlockShape block) {
  detail::SparseBuilder builder(dense.dtype(), dense.shape(), block);
  const detail::BlockGrid& grid = builder.grid;
  const ArrayView elements = dense.view();
  detail::for_each_by_blocks(grid, [&](Index /*block*/, Index output, Index input, Index tap) {
    const auto value = elements.get<double>((output * grid.inputs + input) * grid.taps + tap);
    if (value != 0) builder.add(output, input, tap, value);
  });
  return builder.finish();
}

TENON_DECL SparseArray SparseArray::from_coo(IntSpan shape, IntSpan rows, IntSpan columns,
                                             const Array& values, BlockShape block) {
  if (shape.size() != 2)
    detail::fail(ErrorKind::bad_input, "COO entries need a matrix, not ", detail::describe(shape));
  if (rows.size() != values.size() || columns.size() != values.size())
    detail::fail(ErrorKind::bad_input, "COO entries have ", rows.size(), " rows, ", columns.size(),
                 " columns and ", values.size(), " values");
  detail::SparseBuilder builder(values.dtype(), shape, block);
  for (Index i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= shape[0] || columns[i] < 0 || columns[i] >= shape[1])
      detail::fail(ErrorKind::bad_input, "COO entry ", i, " is at ",
                   detail::describe({rows[i], columns[i]}), ", outside ", detail::describe(shape));
  }
  Ints order = detail::iota(0, rows.size());
  std::sort(order.begin(), order.end(), [&](Index a, Index b) {
    if (rows[a] / block.rows != rows[b] / block.rows) return rows[a] < rows[b];
    return columns[a] != columns[b] ? columns[a] < columns[b] : a < b;
  });
  for (const Index i : order) builder.add(rows[i], columns[i], 0, values.get<double>(i));
  return builder.finish();
}

TENON_DECL Array SparseArray::to_dense() const {
  const detail::BlockPattern pattern = detail::checked_pattern(*this);
  const Array dense = Array::uninitialized(values.dtype(), shape);
  detail::write_dense(pattern, values.view(), dense.view());
  return dense;
}

TENON_DECL SparseArray SparseArray::with_capacity(Index capacity) const {
  const Index count = detail::checked_pattern(*this).count();
  if (count > capacity)
    detail::fail(ErrorKind::bad_input, "it has ", count, " blocks, but there is room for ",
                 capacity);
  const auto resized = [&](const Array& list) {
    Ints extents = list.shape();
    extents[0] = capacity;
    Array room(list.dtype(), extents);
    if (count != 0)
      std::memcpy(room.data(), list.data(),
                  static_cast<std::size_t>(room.bytes() / capacity * count));
    return room;
  };
  return {shape, resized(values), resized(columns.reshaped({columns.size()})), row_starts};
}

} // namespace tenon::inline TENON_ABI
