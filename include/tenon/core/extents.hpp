// Arithmetic on lists of extents and strides.
#pragma once

#include <string>

#include <tenon/core/dtype.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// No tensor has more elements than this, so sizes in bytes and their sums cannot overflow.
inline constexpr Index max_elements = Index{1} << 48;

/// Whether the non-negative extents multiply to at most `max_elements`. Zeros are passed over, as
/// the strides of an empty tensor must not overflow either.
constexpr bool is_countable(IntSpan shape) {
  Index count = 1;
  for (const Index extent : shape) {
    if (extent <= 0) continue;
    if (extent > max_elements / count) return false;
    count *= extent;
  }
  return true;
}

constexpr Index product(IntSpan extents) {
  Index count = 1;
  for (const Index extent : extents) count *= extent;
  return count;
}

/// Row-major strides, in elements.
constexpr Ints dense_strides(IntSpan shape) {
  Ints strides = Ints::filled(shape.size(), 1);
  for (Index axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * greater_of<Index>(shape[axis], 1);
  return strides;
}

/// `first`, `first + 1`, ... up to but without `last`.
constexpr Ints iota(Index first, Index last) {
  Ints values;
  for (Index i = first; i < last; ++i) values.push_back(i);
  return values;
}

/// `items[order[0]]`, `items[order[1]]`, ...
constexpr Ints permuted(IntSpan items, IntSpan order) {
  Ints result;
  for (const Index position : order) result.push_back(items[position]);
  return result;
}

constexpr Ints inverse_permutation(IntSpan order) {
  Ints inverse = Ints::filled(order.size(), 0);
  for (Index i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

constexpr Ints concatenated(IntSpan head, IntSpan tail) {
  Ints result = head;
  result.append(tail);
  return result;
}

/// Such as `[2,3]`.
inline std::string describe(IntSpan items) {
  std::string text = "[";
  for (Index i = 0; i < items.size(); ++i) text += join(i == 0 ? "" : ",", items[i]);
  return text + "]";
}

/// Such as `float32[2,3]`.
inline std::string describe(DType type, IntSpan shape) {
  return join(name_of(type), describe(shape));
}

} // namespace tenon::inline TENON_ABI::detail
