// Dense row-major tensors whose element type and shape are known only at run time.
#pragma once

#include <cstring>
#include <span>

#include <tenon/core/buffer.hpp>
#include <tenon/core/extents.hpp>

namespace tenon::inline TENON_ABI {

/// Refers to elements and a shape that something else owns.
///
///     float sum = 0;
///     for (const float x : array.view().values<float>()) sum += x;
struct ArrayView {
  DType dtype = DType::f32;
  IntSpan shape;
  void* data = nullptr;

  Index rank() const { return shape.size(); }
  Index size() const { return detail::product(shape); }
  Index bytes() const { return size() * size_of(dtype); }

  /// The elements; an error unless they are `T`s.
  template <Element T> std::span<T> values() const {
    if (dtype_of<T> != dtype)
      detail::fail(ErrorKind::bad_input, "an array of ", name_of(dtype), " was read as ",
                   name_of(dtype_of<T>));
    return {static_cast<T*>(data), static_cast<std::size_t>(size())};
  }

  /// The element at flat position `i`, converted to `T`.
  template <Element T> T get(Index i) const {
    return detail::visit_dtype(dtype, [&]<class Stored>(Stored) {
      return detail::convert<T>(static_cast<const Stored*>(data)[i]);
    });
  }

  /// Converts `value` to the element type and stores it at flat position `i`.
  template <Element T> void set(Index i, T value) const {
    detail::visit_dtype(dtype, [&]<class Stored>(Stored) {
      static_cast<Stored*>(data)[i] = detail::convert<Stored>(value);
    });
  }
};

/// Owns its elements. Copies share them; `clone` makes new ones.
///
///     const Array a = Array::of<float>({2, 2}, {1, 2, 3, 4});
///     const Array b = a.clone();
///     b.set(3, 0.5);  // a.get<float>(3) is still 4
class Array {
public:
  /// Holds nothing: `has_value()` is false.
  constexpr Array() = default;

  /// All zeros: `Array(DType::f32, {2, 3})`. Raises an `Error` for a negative extent, or if the
  /// elements would pass `memory_limit()`.
  Array(DType dtype, IntSpan shape) : Array(uninitialized(dtype, shape)) {
    std::memset(data_, 0, static_cast<std::size_t>(bytes()));
  }

  /// The same with any contents, for an array that is about to be written whole.
  static Array uninitialized(DType dtype, IntSpan shape) {
    Array array = described(dtype, shape);
    array.storage_ = detail::Buffer(array.bytes());
    array.data_ = array.storage_.data();
    return array;
  }

  /// Copies `values`, which must number as many as `shape` holds.
  template <Element T> static Array of(IntSpan shape, Span<T> values) {
    const Array array = uninitialized(dtype_of<T>, shape);
    if (values.size() != array.size())
      detail::fail(ErrorKind::bad_input, values.size(), " values do not fill the shape ",
                   detail::describe(shape));
    for (Index i = 0; i < values.size(); ++i) static_cast<T*>(array.data_)[i] = values[i];
    return array;
  }

  /// Uses the caller's dense, row-major memory, which must outlive the array and its copies:
  /// `Array::borrow(DType::f32, {1, 784}, pixels.data())`.
  static Array borrow(DType dtype, IntSpan shape, const void* data) {
    Array array = described(dtype, shape);
    array.data_ = const_cast<void*>(data);
    return array;
  }

  constexpr bool has_value() const { return has_value_; }
  constexpr DType dtype() const { return dtype_; }
  constexpr IntSpan shape() const { return shape_; }
  constexpr Index rank() const { return shape_.size(); }
  constexpr Index size() const { return has_value_ ? detail::product(shape_) : 0; }
  constexpr Index bytes() const { return size() * size_of(dtype_); }
  void* data() const { return data_; }

  /// Whether the elements are the caller's, from `borrow`.
  bool is_borrowed() const { return has_value_ && !storage_; }
  /// Whether the elements belong to this array alone.
  bool is_sole_owner() const { return storage_ && !storage_.is_shared(); }

  /// Valid while this array lives. The next three are as in `ArrayView`; positions are not checked.
  ArrayView view() const { return {dtype_, shape_, data_}; }
  template <Element T> std::span<T> values() const { return view().values<T>(); }
  template <Element T> T get(Index i) const { return view().get<T>(i); }
  template <Element T> void set(Index i, T value) const { view().set(i, value); }

  /// A copy with elements of its own.
  Array clone() const {
    const Array copy = uninitialized(dtype_, shape_);
    if (bytes() != 0) std::memcpy(copy.data_, data_, static_cast<std::size_t>(bytes()));
    return copy;
  }

  /// Becomes a copy of `other`, without allocating if the shape stays the same.
  void share(const Array& other) {
    if (shape_ != other.shape_) shape_ = other.shape_;
    has_value_ = other.has_value_;
    dtype_ = other.dtype_;
    storage_ = other.storage_;
    data_ = other.data_;
  }

  /// The same elements under another shape of the same size: `image.reshaped({1, 784})`.
  Array reshaped(IntSpan shape) const {
    Array result = described(dtype_, shape);
    if (result.size() != size())
      detail::fail(ErrorKind::bad_input, "cannot reshape ", detail::describe(shape_), " to ",
                   detail::describe(shape));
    result.storage_ = storage_;
    result.data_ = data_;
    return result;
  }

private:
  static Array described(DType dtype, IntSpan shape) {
    if (shape.size() > max_rank)
      detail::fail(ErrorKind::unsupported, "rank ", shape.size(), " exceeds ", max_rank);
    for (const Index extent : shape)
      if (extent < 0)
        detail::fail(ErrorKind::bad_input, "the shape ", detail::describe(shape),
                     " has a negative extent");
    if (!detail::is_countable(shape))
      detail::fail(ErrorKind::bad_input, "the shape ", detail::describe(shape),
                   " has too many elements");
    Array array;
    array.has_value_ = true;
    array.dtype_ = dtype;
    array.shape_ = shape;
    return array;
  }

  bool has_value_ = false;
  DType dtype_ = DType::f32;
  Ints shape_;
  detail::Buffer storage_;
  void* data_ = nullptr;
};

} // namespace tenon::inline TENON_ABI
