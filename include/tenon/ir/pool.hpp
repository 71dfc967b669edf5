// Storage for the lists and names of a graph.
#pragma once

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Grows by whole blocks, so a stored list never moves and spans of it stay valid while nodes are
/// added.
template <class T> class Pool {
public:
  constexpr Pool() = default;
  constexpr Pool(Pool&& other) noexcept { *this = static_cast<Pool&&>(other); }
  constexpr Pool& operator=(Pool&& other) noexcept {
    blocks_ = static_cast<Vec<Vec<T>>&&>(other.blocks_);
    next_ = other.next_;
    room_ = other.room_;
    next_block_ = other.next_block_;
    other.room_ = 0;
    return *this;
  }
  constexpr ~Pool() = default;

  constexpr Span<T> store(Span<T> items) {
    const Index count = items.size();
    if (count > room_) add_block(count);
    const T* const from = items.data();
    T* const stored = next_;
    for (Index i = 0; i < count; ++i) stored[i] = from[i];
    next_ += count;
    room_ -= count;
    return {stored, count};
  }

private:
  // GCC pays for an array's whole length on some writes to it during compilation.
  static constexpr Index largest_block = 512;

  constexpr void add_block(Index least) {
    room_ = greater_of(least, next_block_);
    next_block_ = lesser(2 * next_block_, largest_block);
    blocks_.push_back({});
    blocks_.back().reserve(room_);
    next_ = blocks_.back().data();
  }

  Vec<Vec<T>> blocks_;
  T* next_ = nullptr;
  Index room_ = 0;
  Index next_block_ = 32;
};

} // namespace tenon::inline TENON_ABI::detail
