// A growable array and a view of one, both cheap in constant evaluation.
//
// std::vector costs the compiler three times as much there, and libstdc++ 12's is not a constant
// expression under Clang. Never let `?:` yield one of these in constexpr code: GCC 12 destroys it
// twice.
#pragma once

#include <initializer_list>
#include <memory>
#include <type_traits>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI {

/// A read-only view of consecutive elements, with signed sizes. As a parameter it takes a `Vec`, a
/// `std::vector` or a list in braces: `session.run({ids, mask})`.
template <class T> class Span {
public:
  constexpr Span() = default;
  /// A template, so that a literal 0 is no pointer: GCC 12 would take `{.axis = 0, .after = 2}` for
  /// one.
  template <class U>
    requires std::is_same_v<const U, const T>
  constexpr Span(U* data, Index size) : data_(data), size_(size) {}
  /// Valid until the end of the full expression, so for arguments only.
  constexpr Span(const std::initializer_list<T>& items)
      : Span(items.begin(), static_cast<Index>(items.size())) {}
  template <class Container>
    requires requires(const Container& items, const T* data) { data = items.data(); }
  constexpr Span(const Container& items) : Span(items.data(), static_cast<Index>(items.size())) {}

  constexpr const T* data() const { return data_; }
  constexpr Index size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T& operator[](Index i) const { return data_[i]; }
  constexpr const T& back() const { return data_[size_ - 1]; }
  constexpr Span first(Index count) const { return Span(data_, count); }
  constexpr Span from(Index start) const { return Span(data_ + start, size_ - start); }

  constexpr bool contains(const T& item) const {
    for (Index i = 0; i < size_; ++i)
      if (data_[i] == item) return true;
    return false;
  }

  friend constexpr bool operator==(Span a, Span b) {
    if (a.size_ != b.size_) return false;
    for (Index i = 0; i < a.size_; ++i)
      if (!(a.data_[i] == b.data_[i])) return false;
    return true;
  }

private:
  const T* data_ = nullptr;
  Index size_ = 0;
};

/// A growable array, usable during compilation.
///
///     Vec<Var> parts{x};
///     parts.push_back(y);
template <class T> class Vec {
public:
  constexpr Vec() = default;
  constexpr Vec(std::initializer_list<T> items) { append(items); }
  constexpr Vec(Span<T> items) { append(items); }
  constexpr Vec(const Vec& other) {
    if (other.size_ != 0) append(Span<T>(other.data_, other.size_));
  }
  constexpr Vec(Vec&& other) noexcept
      : data_(other.data_), size_(other.size_), capacity_(other.capacity_) {
    other.data_ = nullptr;
    other.size_ = other.capacity_ = 0;
  }
  constexpr Vec& operator=(const Vec& other) { // NOLINT(*-self-assignment): it copies first
    if (size_ != 0 || other.size_ != 0) *this = Vec(other);
    return *this;
  }
  /// `other` may be this array, or a part of one of its elements.
  constexpr Vec& operator=(Vec&& other) noexcept {
    T* const data = other.data_;
    const Index size = other.size_;
    const Index capacity = other.capacity_;
    other.data_ = nullptr;
    other.size_ = other.capacity_ = 0;
    if (capacity_ != 0) release(data_, size_, capacity_);
    data_ = data;
    size_ = size;
    capacity_ = capacity;
    return *this;
  }
  constexpr ~Vec() {
    if (capacity_ != 0) release(data_, size_, capacity_);
  }

  static constexpr Vec filled(Index count, const T& item) {
    Vec result;
    result.resize(count, item);
    return result;
  }

  constexpr T* data() { return data_; }
  constexpr const T* data() const { return data_; }
  constexpr Index size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr Span<T> span() const { return Span<T>(data_, size_); }
  constexpr T* begin() { return data_; }
  constexpr T* end() { return data_ + size_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr T& operator[](Index i) { return data_[i]; }
  constexpr const T& operator[](Index i) const { return data_[i]; }
  constexpr T& back() { return data_[size_ - 1]; }
  constexpr const T& back() const { return data_[size_ - 1]; }
  constexpr bool contains(const T& item) const { return span().contains(item); }

  constexpr void push_back(T item) {
    if (size_ == capacity_) reserve(size_ + 1);
    if constexpr (is_scalar) data_[size_] = item;
    else std::construct_at(data_ + size_, static_cast<T&&>(item));
    ++size_;
  }
  constexpr void pop_back() {
    --size_;
    if constexpr (!is_scalar) data_[size_].~T();
  }
  constexpr void clear() { *this = Vec(); }

  /// `items` must not point into this array.
  [[gnu::noinline]] constexpr void append(Span<T> items) {
    const T* source = items.data();
    const Index count = items.size();
    if (size_ + count > capacity_) reserve(size_ + count);
    if constexpr (is_scalar) {
      T* const end = data_ + size_;
      for (Index i = 0; i < count; ++i) end[i] = source[i];
      size_ += count;
    } else {
      for (Index i = 0; i < count; ++i, ++size_) std::construct_at(data_ + size_, source[i]);
    }
  }

  constexpr void resize(Index count, const T& item = T{}) {
    if (count > capacity_) reserve(count);
    if constexpr (is_scalar) {
      for (Index i = size_; i < count; ++i) data_[i] = item;
      size_ = count;
    } else {
      while (size_ > count) pop_back();
      for (; size_ < count; ++size_) std::construct_at(data_ + size_, item);
    }
  }

  constexpr void insert(Index position, T item) {
    if (position == size_) return push_back(static_cast<T&&>(item));
    push_back(static_cast<T&&>(data_[size_ - 1]));
    for (Index i = size_ - 2; i > position; --i) data_[i] = static_cast<T&&>(data_[i - 1]);
    data_[position] = static_cast<T&&>(item);
  }

  constexpr void erase(Index position) {
    for (Index i = position + 1; i < size_; ++i) data_[i - 1] = static_cast<T&&>(data_[i]);
    pop_back();
  }

  /// Inlined, this and the others that are marked so would be most of the code that uses lists.
  [[gnu::noinline]] constexpr void reserve(Index count) {
    if (count <= capacity_) return;
    const Index doubled = capacity_ == 0 ? 4 : 2 * capacity_;
    const Index capacity = count > doubled ? count : doubled;
    T* grown = nullptr;
    if constexpr (is_scalar) {
      grown = new T[static_cast<std::size_t>(capacity)];
      for (Index i = 0; i < size_; ++i) grown[i] = data_[i];
    } else {
      grown = std::allocator<T>().allocate(static_cast<std::size_t>(capacity));
      for (Index i = 0; i < size_; ++i) std::construct_at(grown + i, static_cast<T&&>(data_[i]));
    }
    if (capacity_ != 0) release(data_, size_, capacity_);
    data_ = grown;
    capacity_ = capacity;
  }

  constexpr bool operator==(const Vec& other) const { return span() == other.span(); }
  constexpr bool operator==(Span<T> other) const { return span() == other; }

private:
  /// Spare room costs the compiler nothing while it holds no objects. Scalars need no constructor
  /// for that, which saves a call for each.
  static constexpr bool is_scalar = std::is_scalar_v<T>;

  [[gnu::noinline]] static constexpr void release(T* data, [[maybe_unused]] Index size,
                                                  [[maybe_unused]] Index capacity) noexcept {
    if constexpr (is_scalar) {
      delete[] data;
    } else {
      if constexpr (!std::is_trivially_destructible_v<T>)
        for (Index i = 0; i < size; ++i) data[i].~T();
      std::allocator<T>().deallocate(data, static_cast<std::size_t>(capacity));
    }
  }

  T* data_ = nullptr;
  Index size_ = 0;
  Index capacity_ = 0;
};

/// Extents, strides, axes and the like: `Ints shape{2, 3}`.
using Ints = Vec<Index>;
using IntSpan = Span<Index>;

} // namespace tenon::inline TENON_ABI
