// Where a tensor's elements live: inside it if they are few, and otherwise on the heap.
#pragma once

#include <cstring>

#include <tenon/core/buffer.hpp>

namespace tenon::inline TENON_ISA::detail {

inline constexpr Index max_inline_bytes = 512;

template <class T, Index Size> struct InlineElements {
  T elements[Size == 0 ? 1 : Size];

  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr InlineElements clone() const { return *this; }
  constexpr void clear() { *this = {}; }
  constexpr void ensure_allocated() {}
};

/// Copies share the elements, which is how an expression keeps its operands alive.
template <class T, Index Size> struct HeapElements {
  Buffer buffer{Size * Index{sizeof(T)}};

  T* data() const { return reinterpret_cast<T*>(buffer.data()); }
  HeapElements clone() const {
    HeapElements copy;
    std::memcpy(copy.data(), data(), Size * sizeof(T));
    return copy;
  }
  void clear() { std::memset(buffer.data(), 0, Size * sizeof(T)); }
  /// A tensor that was moved from can be assigned to.
  void ensure_allocated() {
    if (!buffer) *this = {};
  }
};

template <class T, Index Size>
using Elements = std::conditional_t<Size * Index{sizeof(T)} <= max_inline_bytes,
                                    InlineElements<T, Size>, HeapElements<T, Size>>;

/// A tensor as an operand of an expression.
template <class T, class Extents, Index Size> struct Kept {
  Elements<T, Size> elements;
};

} // namespace tenon::inline TENON_ISA::detail
