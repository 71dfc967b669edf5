#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include <tenon/core/sparse_array.hpp>

namespace tenon::inline TENON_ABI {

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
  std::vector<std::tuple<Index, Index, Index>> order;
  for (Index i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= shape[0] || columns[i] < 0 || columns[i] >= shape[1])
      detail::fail(ErrorKind::bad_input, "COO entry ", i, " is at ",
                   detail::describe({rows[i], columns[i]}), ", outside ", detail::describe(shape));
    order.emplace_back(rows[i] / block.rows, columns[i], i);
  }
  std::sort(order.begin(), order.end());
  for (const auto& [block_row, column, i] : order)
    builder.add(rows[i], column, 0, values.get<double>(i));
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
