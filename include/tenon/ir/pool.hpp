// Storage for the lists and names of a graph.
#pragma once

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Grows by whole blocks, so a stored list never moves and spans of it stay valid while nodes are
/// added.
template <class T> class Pool {
public:
  constexpr Span<T> store(Span<T> items) {
    const Index count = items.size();
    if (count == 0) return {};
    if (count > room_) {
      room_ = greater_of(count, next_block_);
      next_block_ = lesser(2 * next_block_, largest_block);
      blocks_.push_back({});
      blocks_.back().reserve(room_);
    }
    Vec<T>& block = blocks_.back();
    block.append(items);
    room_ -= count;
    return {block.end() - count, count};
  }

private:
  // GCC pays for an array's whole length on some writes to it during compilation.
  static constexpr Index largest_block = 512;

  Vec<Vec<T>> blocks_;
  Index room_ = 0;
  Index next_block_ = 32;
};

} // namespace tenon::inline TENON_ABI::detail
