// Where a tensor's elements live: inside it if they are few, and otherwise on the heap.
#pragma once

#include <cstring>

#include <tenon/core/buffer.hpp>
#include <tenon/core/compiler/unroll.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr Index max_inline_bytes = 512;

template <class T, Index Size> struct InlineElements {
  T elements[Size == 0 ? 1 : Size];

  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr T* data_if_unshared() { return elements; }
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
  explicit Snapshot(const Buffer& elements) : shared_(new Shared{1, elements.data(), elements}) {}
  TENON_INLINE Snapshot(const Snapshot& other) : shared_(other.shared_) {
    add_owners(shared_->owners, 1);
  }
  TENON_INLINE Snapshot(Snapshot&& other) noexcept : shared_(other.shared_) {
    other.shared_ = nullptr;
  }
  Snapshot& operator=(Snapshot other) noexcept {
    Shared* const previous = shared_;
    shared_ = other.shared_;
    other.shared_ = previous;
    return *this;
  }
  TENON_INLINE ~Snapshot() {
    if (shared_ != nullptr && add_owners(shared_->owners, -1) == 0) [[unlikely]]
      release(shared_);
  }

  TENON_INLINE static Snapshot of_copy(const Snapshot& other) {
    Snapshot copy;
    copy.shared_ = cloned(*other.shared_);
    return copy;
  }

  /// Takes a copy of the elements, unless it is their only owner.
  TENON_INLINE void detach() { shared_ = detached(shared_); }

  bool has_value() const { return shared_ != nullptr; }
  std::byte* data() const { return shared_->first; }
  Index owners() const {
    return shared_ == nullptr ? 0 : __atomic_load_n(&shared_->owners, __ATOMIC_ACQUIRE);
  }

  /// Gives the other owners a copy, and keeps the elements that are about to change.
  [[gnu::noinline]] void part_from_others() {
    Snapshot own(shared_->elements);
    shared_->elements = shared_->elements.clone();
    shared_->first = shared_->elements.data();
    *this = static_cast<Snapshot&&>(own);
  }

private:
  struct Shared {
    Index owners;
    std::byte* first; ///< of `elements`, which is a step nearer
    Buffer elements;
  };

  /// It gives a plain pointer, so that the snapshot need not be in memory.
  [[gnu::noinline, gnu::returns_nonnull]] static Shared* cloned(const Shared& shared) {
    const Buffer copy = shared.elements.clone();
    return new Shared{1, copy.data(), copy};
  }
  [[gnu::noinline, gnu::returns_nonnull]] static Shared* detached(Shared* shared) {
    if (__atomic_load_n(&shared->owners, __ATOMIC_ACQUIRE) == 1) return shared;
    Shared* const copy = cloned(*shared);
    if (add_owners(shared->owners, -1) == 0) release(shared);
    return copy;
  }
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
  TENON_INLINE T* data_for_assignment(const auto& count_readers) {
    return snapshot_.owners() == 1 + count_readers(elements()) ? elements() : data();
  }

  /// The elements if no expression holds them, and otherwise null.
  TENON_INLINE T* data_if_unshared() {
    return snapshot_.owners() == 1 ? reinterpret_cast<T*>(snapshot_.data()) : nullptr;
  }

  TENON_INLINE Snapshot snapshot() const& {
    if (is_viewed_) [[unlikely]]
      return Snapshot::of_copy(snapshot_);
    return snapshot_;
  }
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

  T* elements() const {
    return snapshot_.has_value() ? reinterpret_cast<T*>(snapshot_.data()) : nullptr;
  }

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

  TENON_INLINE Kept(const HeapElements<T, Size>& from) : elements(from.snapshot()) {}
  Kept(HeapElements<T, Size>&& from)
      : elements(static_cast<HeapElements<T, Size>&&>(from).snapshot()) {}
  TENON_INLINE Kept(const Kept&) = default;
  TENON_INLINE Kept(Kept&&) noexcept = default;
  Kept& operator=(const Kept&) = default;
  Kept& operator=(Kept&&) noexcept = default;
  TENON_INLINE ~Kept() = default;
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
