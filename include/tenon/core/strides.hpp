// Arithmetic on strides: what makes transposes, slices, broadcasts and most reshapes free.
#pragma once

#include <tenon/core/extents.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Strides without gaps that nest the axes in `order`, outermost first.
constexpr Ints strides_in_order(IntSpan shape, IntSpan order) {
  Ints strides = Ints::filled(order.size(), 1);
  for (Index i = order.size() - 1, stride = 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= greater_of<Index>(shape[order[i]], 1);
  }
  return strides;
}

/// The axes from the largest stride to the smallest. Those with no stride to speak of, being
/// broadcast or of extent 1, come first.
constexpr Ints axis_order(IntSpan shape, IntSpan strides) {
  const auto weight = [&](Index axis) {
    if (shape[axis] <= 1 || strides[axis] == 0) return 2 * max_elements;
    return strides[axis] < 0 ? -strides[axis] : strides[axis];
  };
  Ints order;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    Index position = axis;
    while (position > 0 && weight(order[position - 1]) < weight(axis)) --position;
    order.insert(position, axis);
  }
  return order;
}

/// Whether the two address the same elements. The stride of an axis of extent 1 is never used.
constexpr bool same_strides(IntSpan shape, IntSpan a, IntSpan b) {
  for (Index axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && a[axis] != b[axis]) return shape.contains(0);
  return true;
}

constexpr bool is_dense(IntSpan shape, IntSpan strides) {
  return same_strides(shape, strides, dense_strides(shape));
}

/// Whether some element is addressed more than once.
constexpr bool is_broadcast(IntSpan shape, IntSpan strides) {
  for (Index axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  return false;
}

constexpr Ints broadcast_strides(IntSpan shape, IntSpan strides, IntSpan target) {
  Ints result = Ints::filled(target.size() - shape.size(), 0);
  for (Index axis = 0; axis < shape.size(); ++axis)
    result.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  return result;
}

/// Finds strides under which `target` lists the same elements in the same order, if there are any.
constexpr bool reshape_strides(IntSpan shape, IntSpan strides, IntSpan target, Ints& result) {
  result = dense_strides(target);
  if (product(shape) <= 1) return true;
  // From the innermost axis outward, `room` elements are left in a run that has the stride `step`.
  Index source = shape.size() - 1;
  Index room = 1;
  Index step = 1;
  for (Index axis = target.size() - 1; axis >= 0; --axis) {
    while (room % target[axis] != 0) {
      while (shape[source] == 1) --source;
      if (room == 1) step = strides[source];
      else if (strides[source] != step * room) return false;
      room *= shape[source--];
    }
    result[axis] = step;
    step *= target[axis];
    room /= target[axis];
  }
  return true;
}

} // namespace tenon::inline TENON_ABI::detail
