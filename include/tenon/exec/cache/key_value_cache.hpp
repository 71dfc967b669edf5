// State that grows along one axis, laid out for attention to read and to append to in place.
#pragma once

#include <numeric>

#include <tenon/core/array.hpp>
#include <tenon/kernels/rowwise/cached_attention_spec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// What the declared array has at one position of the axis, in row-major order, is cut into heads
/// of `width` elements. They are stored as floats, [head][position][width].
class KeyValueCache {
public:
  KeyValueCache(const Array& contents, Index axis, Index width, Index room)
      : dtype_(contents.dtype()), shape_(contents.shape()), axis_(axis) {
    rows_ = Array::uninitialized(DType::f32, {outer() * inner() / width, room, width});
    for_each_run([&](Index declared, Index stored, Index count) {
      copy(contents, declared, rows_, stored, count);
    });
  }
  KeyValueCache(const KeyValueCache& other)
      : dtype_(other.dtype_), shape_(other.shape_), axis_(other.axis_), rows_(other.rows_) {
    move_to_room(room());
  }
  KeyValueCache(KeyValueCache&&) noexcept = default;
  KeyValueCache& operator=(const KeyValueCache&) = delete;
  KeyValueCache& operator=(KeyValueCache&&) noexcept = default;
  ~KeyValueCache() = default;

  Index length() const { return shape_[axis_]; }
  Index room() const { return rows_.shape()[1]; }
  Index width() const { return rows_.shape()[2]; }
  CacheRows rows() const { return {static_cast<float*>(rows_.data()), room() * width()}; }

  /// An array of the declared type and shape that has no elements to read.
  Array outline() const { return Array::borrow(dtype_, shape_, nullptr); }

  /// A copy, as declared.
  Array contents() const {
    Array array = Array::uninitialized(dtype_, shape_);
    for_each_run([&](Index declared, Index stored, Index count) {
      copy(rows_, stored, array, declared, count);
    });
    return array;
  }

  void move_to_room(Index positions) {
    const Index heads = rows_.shape()[0];
    const Array moved = Array::uninitialized(DType::f32, {heads, positions, width()});
    for (Index head = 0; head < heads; ++head)
      copy(rows_, head * room() * width(), moved, head * positions * width(), length() * width());
    rows_ = moved;
  }

  /// Counts in the rows that a run has written after the last.
  void lengthen(Index positions) { shape_[axis_] += positions; }

private:
  Index outer() const { return product(shape_.span().first(axis_)); }
  Index inner() const { return product(shape_.span().from(axis_ + 1)); }

  /// Calls `visit(declared, stored, count)` for the pieces that are contiguous in both layouts.
  template <class Visit> void for_each_run(const Visit& visit) const {
    const Index line = inner();
    const Index columns = outer() * line;
    const Index count = std::gcd(line, width());
    for (Index column = 0; column < columns; column += count) {
      const Index declared = column / line * length() * line + column % line;
      const Index stored = column / width() * room() * width() + column % width();
      for (Index position = 0; position < length(); ++position)
        visit(declared + position * line, stored + position * width(), count);
    }
  }

  static void copy(const Array& from, Index first, const Array& to, Index start, Index count) {
    if (from.dtype() == to.dtype())
      std::memcpy(static_cast<float*>(to.data()) + start, static_cast<float*>(from.data()) + first,
                  static_cast<std::size_t>(count) * sizeof(float));
    else
      for (Index i = 0; i < count; ++i) to.set(start + i, from.get<float>(first + i));
  }

  DType dtype_;
  Ints shape_;
  Index axis_;
  Array rows_;
};

} // namespace tenon::inline TENON_ABI::detail
