// A value in memory, as the planner tracks it.
#pragma once

#include <tenon/ops/views.hpp>
#include <tenon/plan/plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A layout within a storage. Layouts such as channels-last are nothing but strides.
struct Placed : Layout {
  Index storage = no_storage;
  DType dtype = DType::f32;

  constexpr bool has_value() const { return storage != no_storage; }
  constexpr Index rank() const { return shape.size(); }
  constexpr Index size() const { return product(shape); }

  /// The bytes of distinct elements.
  constexpr Index bytes() const {
    Index count = has_value() ? size_of(dtype) : 0;
    for (Index axis = 0; axis < rank(); ++axis) count *= strides[axis] == 0 ? 1 : shape[axis];
    return count;
  }

  constexpr Placed sliced(Index axis, Index start, Index count, Index step = 1) const {
    Placed part = *this;
    slice_layout(part, axis, {start, count, step});
    return part;
  }

  constexpr Placed transposed(IntSpan order) const {
    return {{offset, permuted(shape, order), permuted(strides, order)}, storage, dtype};
  }

  constexpr Placed broadcast_to(IntSpan target) const {
    return {{offset, target, broadcast_strides(shape, strides, target)}, storage, dtype};
  }
};

/// How strictly a kernel needs an order of axes.
enum class Fit : std::uint8_t {
  dense,   ///< without gaps
  pitched, ///< the innermost axis contiguous, and one positive stride over all the others together
  any,     ///< the order is only a wish
};

/// The stride between the rows of a pitched layout, or 0 if it is not one.
constexpr Index pitch_of(const Placed& value, IntSpan order) {
  if (order.empty()) return 1;
  const Index width = value.shape[order.back()];
  if (value.size() <= width &&
      (width <= 1 || value.size() == 0 || value.strides[order.back()] == 1))
    return greater_of<Index>(width, 1);
  Ints strides;
  if (!reshape_strides(permuted(value.shape, order), permuted(value.strides, order),
                       {value.size() / width, width}, strides))
    return 0;
  return (width == 1 || strides[1] == 1) && strides[0] >= width ? strides[0] : 0;
}

constexpr bool fits(const Placed& value, IntSpan order, Fit fit) {
  if (fit != Fit::dense) return fit == Fit::any || pitch_of(value, order) != 0;
  // It builds no list, as allocating is what takes the compiler's time when it plans.
  Index stride = 1;
  for (Index i = order.size() - 1; i >= 0; --i) {
    const Index extent = value.shape[order[i]];
    if (extent != 1 && value.strides[order[i]] != stride) return value.shape.contains(0);
    stride *= extent;
  }
  return true;
}

constexpr Ints row_major(Index rank) { return iota(0, rank); }

/// The order for a result of `shape` that is written while `model`, of the same rank, is read. An
/// axis on which the model says nothing keeps its row-major place.
constexpr Ints order_like(const Placed& model, IntSpan shape) {
  const auto is_silent = [&](Index axis) {
    return model.shape[axis] <= 1 || model.strides[axis] == 0;
  };
  const Ints by_stride = axis_order(model.shape, model.strides);
  Ints order = row_major(shape.size());
  Index next = 0;
  while (next < by_stride.size() && is_silent(by_stride[next])) ++next;
  for (Index& axis : order)
    if (!is_silent(axis)) axis = by_stride[next++];
  return order;
}

/// For [batch, channels, spatial...].
constexpr Ints channels_last(Index rank) {
  Ints order{0};
  for (Index axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.push_back(1);
  return order;
}

} // namespace tenon::inline TENON_ABI::detail
