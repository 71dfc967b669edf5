// Attention over caches of keys and values, whose length is known only when it runs.
#pragma once

#include <tenon/core/buffer.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A cache as [head][position][width], with room after each head's last position.
struct CacheRows {
  float* data = nullptr;
  Index head = 0; ///< the stride
};

/// All that changes with the length. A plan takes the bytes of this as an input.
struct CacheOperands {
  Index length = 0; ///< of every cache, before this run
  Span<CacheRows> caches;
  Span<const void*> masks;   ///< each is dense, in rows as long as the caches become
  Buffer* scratch = nullptr; ///< the kernel makes it larger as needed
};

struct HeadStrides {
  Index item = 0;
  Index head = 0;
  Index row = 0;
};

/// One of the caches, and the strides of the rows that are new to it.
struct CacheUse {
  Index number = 0;
  Index width = 0;
  Index head = 0;
  Index row = 0;
};

inline constexpr Index no_mask = -1;

struct MaskUse {
  Index number = no_mask;
  HeadStrides rows; ///< counted in rows
};

struct CachedAttentionSpec {
  Index items = 0;
  Index groups = 0;     ///< in each item; a group has one head of the caches
  Index group_size = 0; ///< how many heads of the queries share that
  Index queries = 0;
  Index new_rows = 0;
  HeadStrides query;
  HeadStrides out;
  CacheUse keys;
  CacheUse values;
  MaskUse mask;
  MaskUse keep;
  // As in `AttentionHead`.
  float scale = 1;
  float cap_slope = 0;
  bool hides_at_infinity = false;
  bool zeroes_nan_rows = false;
};

} // namespace tenon::inline TENON_ABI::detail
