// Where a tensor's elements live: inside it if they are few, and otherwise on the heap.
#pragma once

#include <cstring>

#include <tenon/core/buffer.hpp>
#include <tenon/core/simd_tile.hpp>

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
inline constexpr bool is_held_inline = Size * Index{sizeof(T)} <= max_inline_bytes;

template <class T, Index Size>
using Elements =
    std::conditional_t<is_held_inline<T, Size>, InlineElements<T, Size>, HeapElements<T, Size>>;

/// A tensor as an operand of an expression.
template <class T, class Extents, Index Size> struct Kept {
  Elements<T, Size> elements;
};

/// Each operator copies its operands into a new expression. Copied a vector at a time, and not as
/// one block of memory, the elements can stay in registers.
template <class T, class Extents, Index Size>
  requires is_held_inline<T, Size>
struct Kept<T, Extents, Size> {
  InlineElements<T, Size> elements;

  TENON_INLINE Kept(const InlineElements<T, Size>& from) { // NOLINT(*-member-init)
    constexpr Index bytes = sizeof(from.elements);
    constexpr Index piece = simd::register_bytes;
    auto* const target = reinterpret_cast<char*>(elements.elements);
    const auto* const source = reinterpret_cast<const char*>(from.elements);
    TENON_UNROLLED
    for (Index done = 0; done < bytes / piece * piece; done += piece) {
      simd::Raw<float> held;
      std::memcpy(&held, source + done, piece);
      std::memcpy(target + done, &held, piece);
    }
    std::memcpy(target + bytes / piece * piece, source + bytes / piece * piece, bytes % piece);
  }
  TENON_INLINE Kept(const Kept& other) : Kept(other.elements) {}
  Kept& operator=(const Kept&) = default;
  ~Kept() = default;
};

} // namespace tenon::inline TENON_ISA::detail
