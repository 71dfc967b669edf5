// Sorting elements of any type, with their positions, by keys that are plain integers.
#pragma once

#include <bit>
#include <limits>
#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A key that orders numbers as they are ordered, with all NaNs equal and last, and -0 equal to 0.
template <class T> constexpr std::uint64_t sort_key(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
    constexpr auto infinite = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
    const auto bits = std::bit_cast<Bits>(value);
    const Bits size = bits & ~sign;
    if (size > infinite) return sign + infinite + 1;
    return bits == size ? sign + size : sign - size;
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) + (std::uint64_t{1} << 63U);
  } else {
    return value;
  }
}

struct Ranked {
  std::uint64_t key;
  Index position;

  constexpr bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Puts `item` among the `count` sorted ones before it, whose positions are all lower.
TENON_INLINE void insert_ranked(Ranked* items, Index count, Ranked item) {
  for (; count > 0 && item.key < items[count - 1].key; --count) items[count] = items[count - 1];
  items[count] = item;
}

/// Puts `item` at `place`, or below it, in a heap that has its greatest on top.
TENON_INLINE void sift_down(Ranked* heap, Index count, Index place, Ranked item) {
  for (Index child = 2 * place + 1; child < count; place = child, child = 2 * child + 1) {
    child += child + 1 < count && heap[child] < heap[child + 1] ? 1 : 0;
    if (heap[child] < item) break;
    heap[place] = heap[child];
  }
  heap[place] = item;
}

/// Sorts items that are in the order of their positions, in linear time: one byte after another,
/// of as many as the range of the keys has. `spare` has room for as many items. Returns which of
/// the two holds them in the end.
template <class Item> Item* sort_ranked(Item* items, Item* spare, Index count) {
  constexpr Index least_for_radix = 96; // fewer do not repay a pass over the buckets
  constexpr unsigned digit_bits = 8;
  constexpr unsigned buckets = 1U << digit_bits;
  if (count < least_for_radix) {
    for (Index i = 1; i < count; ++i) insert_ranked(items, i, items[i]);
    return items;
  }
  std::uint64_t least = items[0].key;
  std::uint64_t most = least;
  for (Index i = 1; i < count; ++i) {
    least = lesser(least, items[i].key);
    most = greater_of(most, items[i].key);
  }
  for (unsigned shift = 0; shift < 64 && (most - least) >> shift != 0; shift += digit_bits) {
    const auto digit = [=](const Item& item) { return ((item.key - least) >> shift) % buckets; };
    Index next[buckets] = {};
    for (Index i = 0; i < count; ++i) ++next[digit(items[i])];
    Index start = 0;
    for (Index& place : next) start += std::exchange(place, start);
    for (Index i = 0; i < count; ++i) spare[next[digit(items[i])]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

} // namespace tenon::inline TENON_ABI::detail
