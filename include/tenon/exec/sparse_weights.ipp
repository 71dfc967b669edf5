#pragma once

#include <tenon/exec/sparse_weights.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void fit_sparse_weight(Weights& weights, std::string_view name, IntSpan shape,
                                  IntSpan wanted) {
  const auto values = weights.find(name);
  if (values == weights.end()) return;
  const std::string columns = join(columns_name(name));
  const std::string row_starts = join(row_starts_name(name));
  const bool has_pattern = weights.contains(columns) && weights.contains(row_starts);
  const Array& given = values->second;
  if (!has_pattern && given.shape() == wanted && given.shape() != shape) return;

  const BlockShape block{wanted[1], wanted[2]};
  const auto fitted = [&] {
    if (!has_pattern && given.shape() != shape)
      fail(ErrorKind::bad_input, "it is ", describe(given.shape()), ", but the model needs ",
           describe(shape));
    const SparseArray sparse =
        has_pattern ? SparseArray{shape, given, weights[columns], weights[row_starts]}
                    : SparseArray::from_dense(given, block);
    if (checked_pattern(sparse).grid.block != block)
      fail(ErrorKind::bad_input, "its blocks are not ", block.rows, 'x', block.columns);
    return sparse.with_capacity(wanted[0]);
  };
  const SparseArray sparse = with_context([&] { return join("weight '", name, "'"); }, fitted);
  values->second = sparse.values;
  weights[columns] = sparse.columns;
  weights[row_starts] = sparse.row_starts;
}

} // namespace tenon::inline TENON_ABI::detail
