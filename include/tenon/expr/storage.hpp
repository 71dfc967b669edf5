// Where a tensor's elements live: inside it if they are few, and otherwise on the heap.
#pragma once

#include <cstring>

#include <tenon/core/buffer.hpp>
#include <tenon/core/unroll.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr Index max_inline_bytes = 512;

template <class T, Index Size> struct InlineElements {
  T elements[Size == 0 ? 1 : Size];

  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr T* data_for_view() { return elements; }
  constexpr T* data_for_assignment(const auto& /*source*/) { return elements; }
  constexpr InlineElements clone() const { return *this; }
  constexpr void clear() { *this = {}; }
  constexpr void ensure_allocated() {}
};

/// A large tensor's elements as they were when an expression took them. Copying them each time
/// would double the cost of most expressions, so they are the tensor's own until that changes.
class Snapshot {
public:
  Snapshot() = default;
  explicit Snapshot(const Buffer& elements) : shared_(new Shared{1, elements}) {}
  Snapshot(const Snapshot& other) : shared_(other.shared_) { add_owners(shared_->owners, 1); }
  Snapshot(Snapshot&& other) noexcept : shared_(other.shared_) { other.shared_ = nullptr; }
  Snapshot& operator=(Snapshot other) noexcept {
    Shared* const previous = shared_;
    shared_ = other.shared_;
    other.shared_ = previous;
    return *this;
  }
  ~Snapshot() {
    if (shared_ != nullptr && add_owners(shared_->owners, -1) == 0) release(shared_);
  }

  std::byte* data() const { return shared_ == nullptr ? nullptr : shared_->elements.data(); }
  Index owners() const {
    return shared_ == nullptr ? 0 : __atomic_load_n(&shared_->owners, __ATOMIC_ACQUIRE);
  }

  /// Gives the other owners a copy, and keeps the elements that are about to change.
  [[gnu::noinline]] void part_from_others() {
    Snapshot own(shared_->elements);
    shared_->elements = shared_->elements.clone();
    *this = static_cast<Snapshot&&>(own);
  }

private:
  struct Shared {
    Index owners;
    Buffer elements;
  };

  [[gnu::noinline]] static void release(Shared* shared) { delete shared; }

  Shared* shared_ = nullptr;
};

/// The elements never move, so views of them stay valid.
template <class T, Index Size> class HeapElements {
public:
  const T* data() const { return elements(); }
  T* data() {
    if (snapshot_.owners() > 1) [[unlikely]]
      snapshot_.part_from_others();
    return elements();
  }

  /// A view may write at any time, unseen, so from now on expressions take a copy.
  T* data_for_view() {
    is_viewed_ = true;
    return data();
  }

  /// An expression that is used up by this assignment need not keep the old elements.
  T* data_for_assignment(const auto& count_readers) {
    return snapshot_.owners() == 1 + count_readers(elements()) ? elements() : data();
  }

  Snapshot snapshot() const& { return is_viewed_ ? clone().snapshot_ : snapshot_; }
  Snapshot snapshot() && {
    return is_viewed_ ? clone().snapshot_ : static_cast<Snapshot&&>(snapshot_);
  }

  HeapElements clone() const {
    HeapElements copy;
    std::memcpy(copy.elements(), elements(), bytes);
    return copy;
  }
  void clear() { std::memset(data(), 0, bytes); }
  /// A tensor that was moved from can be assigned to.
  void ensure_allocated() {
    if (snapshot_.owners() == 0) *this = {};
  }

private:
  static constexpr Index bytes = Size * Index{sizeof(T)};

  T* elements() const { return reinterpret_cast<T*>(snapshot_.data()); }

  Snapshot snapshot_{Buffer(bytes)};
  bool is_viewed_ = false;
};

template <class T, Index Size>
inline constexpr bool is_held_inline = Size * Index{sizeof(T)} <= max_inline_bytes;

template <class T, Index Size>
using Elements =
    std::conditional_t<is_held_inline<T, Size>, InlineElements<T, Size>, HeapElements<T, Size>>;

/// A tensor as an operand of an expression: its elements as they were when that was made.
template <class T, class Extents, Index Size> struct Kept {
  Snapshot elements;

  Kept(const HeapElements<T, Size>& from) : elements(from.snapshot()) {}
  Kept(HeapElements<T, Size>&& from)
      : elements(static_cast<HeapElements<T, Size>&&>(from).snapshot()) {}
};

/// Each operator copies its operands into a new expression. Copied a vector at a time, and not as
/// one block of memory, the elements can stay in registers.
template <class T, class Extents, Index Size>
  requires is_held_inline<T, Size>
struct Kept<T, Extents, Size> {
  InlineElements<T, Size> elements;

  TENON_INLINE Kept(const InlineElements<T, Size>& from) { // NOLINT(*-member-init)
    constexpr Index bytes = sizeof(from.elements);
    constexpr Index piece = TENON_VECTOR_BYTES;
    auto* const target = reinterpret_cast<char*>(elements.elements);
    const auto* const source = reinterpret_cast<const char*>(from.elements);
    TENON_UNROLLED
    for (Index done = 0; done < bytes / piece * piece; done += piece) {
      float held [[gnu::vector_size(TENON_VECTOR_BYTES)]];
      std::memcpy(&held, source + done, piece);
      std::memcpy(target + done, &held, piece);
    }
    std::memcpy(target + bytes / piece * piece, source + bytes / piece * piece, bytes % piece);
  }
  TENON_INLINE Kept(const Kept& other) : Kept(other.elements) {}
  Kept& operator=(const Kept&) = default;
  ~Kept() = default;
};

} // namespace tenon::inline TENON_ABI::detail
