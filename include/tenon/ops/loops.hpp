// Pieces that the reference loops share. These favour being plainly right over being fast: they
// compute in double or in 64-bit integers, one element at a time.
#pragma once

#include <cstring>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Counts through the positions of a shape in row-major order:
/// `for (Position at(shape); at; ++at)`.
class Position {
public:
  explicit Position(IntSpan shape) : shape_(shape), count_(product(shape)) {}

  explicit operator bool() const { return flat_ < count_; }
  void operator++() {
    ++flat_;
    for (Index axis = shape_.size() - 1; axis >= 0 && ++at_[axis] == shape_[axis]; --axis)
      at_[axis] = 0;
  }

  Index operator[](Index axis) const { return at_[axis]; }
  Index flat() const { return flat_; }

  /// The flat position in a tensor of `shape` that is broadcast to the shape being counted.
  Index flat_in(IntSpan shape) const {
    const Index* const aligned = at_ + (shape_.size() - shape.size());
    Index flat = 0;
    for (Index axis = 0; axis < shape.size(); ++axis)
      flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : aligned[axis]);
    return flat;
  }

private:
  IntSpan shape_;
  Index count_;
  Index flat_ = 0;
  Index at_[max_rank] = {};
};

/// The flat position in `shape` whose coordinate on each axis is `coordinate(axis)`.
template <class Coordinate> Index flatten_position(IntSpan shape, const Coordinate& coordinate) {
  Index flat = 0;
  for (Index axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + coordinate(axis);
  return flat;
}

/// A shape seen as the elements before an axis, along it, and after it.
struct AroundAxis {
  Index outer;
  Index extent;
  Index inner;

  constexpr AroundAxis(IntSpan shape, Index axis)
      : outer(product(shape.first(axis))), extent(shape[axis]),
        inner(product(shape.from(axis + 1))) {}

  constexpr Index flat(Index before, Index along, Index after) const {
    return (before * extent + along) * inner + after;
  }
};

inline void copy_elements(ArrayView to, Index to_start, ArrayView from, Index from_start,
                          Index count = 1) {
  const Index width = size_of(to.dtype);
  // A scatter's result may be its operand.
  if (count == 0 || (to.data == from.data && to_start == from_start)) return;
  std::memcpy(static_cast<std::byte*>(to.data) + to_start * width,
              static_cast<const std::byte*>(from.data) + from_start * width,
              static_cast<std::size_t>(count * width));
}

/// An operand that its shape rule has found to be a list of int64s.
inline IntSpan index_list(ArrayView list) {
  return {static_cast<const Index*>(list.data), list.size()};
}

/// Calls `body(Wide{})` with the widest type of the same kind as `dtype`.
template <class Body> void with_wide_type(DType dtype, const Body& body) {
  if (is_floating(dtype)) body(double{});
  else if (is_unsigned(dtype)) body(std::uint64_t{});
  else body(std::int64_t{});
}

/// Integers wrap around instead of overflowing.
template <class Wide> constexpr Wide wrapping_add(Wide a, Wide b) {
  if constexpr (std::is_floating_point_v<Wide>) return a + b;
  else return static_cast<Wide>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <class Wide> constexpr Wide wrapping_multiply(Wide a, Wide b) {
  if constexpr (std::is_floating_point_v<Wide>) return a * b;
  else return static_cast<Wide>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

template <class Wide> constexpr Wide min_keeping_nan(Wide a, Wide b) {
  return a != a || a < b ? a : b;
}
template <class Wide> constexpr Wide max_keeping_nan(Wide a, Wide b) {
  return a != a || a > b ? a : b;
}

/// An index from data, where a negative one counts from the end.
inline Index checked_index(Index index, Index extent) {
  if (index < -extent || index >= extent)
    fail(ErrorKind::bad_input, "index ", index, " is out of range for an extent of ", extent);
  return index < 0 ? index + extent : index;
}

} // namespace tenon::inline TENON_ABI::detail
