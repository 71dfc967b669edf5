// The order of axes in which an operator's loop takes its arrays.
#pragma once

#include <cstring>

#include <tenon/core/strides.hpp>
#include <tenon/ir/op.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Outermost first, for an operand or a result of that rank.
constexpr Ints loop_order(const Op& op, Index rank) {
  Ints order = iota(0, rank);
  if (!op.channels_last || rank < 3) return order;
  order.erase(1);
  order.push_back(1);
  return order;
}

/// A dense array whose axis `i` is axis `order[i]` of `array`.
inline Array with_axes_in(IntSpan order, const Array& array) {
  if (order == iota(0, order.size()).span()) return array;
  const Ints shape = permuted(array.shape(), order);
  const Ints strides = permuted(dense_strides(array.shape()), order);
  Array result = Array::uninitialized(array.dtype(), shape);
  const Index bytes = size_of(array.dtype());
  for (Index i = 0, count = result.size(); i < count; ++i) {
    Index from = 0;
    for (Index axis = shape.size() - 1, rest = i; axis >= 0; rest /= shape[axis--])
      from += rest % shape[axis] * strides[axis];
    std::memcpy(static_cast<char*>(result.data()) + i * bytes,
                static_cast<const char*>(array.data()) + from * bytes,
                static_cast<std::size_t>(bytes));
  }
  return result;
}

inline Array in_loop_order(const Op& op, const Array& array) {
  return op.channels_last ? with_axes_in(loop_order(op, array.shape().size()), array) : array;
}

inline Array in_graph_order(const Op& op, const Array& array) {
  if (!op.channels_last) return array;
  return with_axes_in(inverse_permutation(loop_order(op, array.shape().size())), array);
}

} // namespace tenon::inline TENON_ABI::detail
