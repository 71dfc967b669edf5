// The node that a session makes of attention over caches which it holds; see exec/cache/.
#pragma once

#include <tenon/ir/graph.hpp>
#include <tenon/kernels/rowwise/cached_attention_spec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The first four are numbers in the lists of `CacheOperands`.
struct CachedAttention {
  Index keys = 0;
  Index values = 0;
  Index mask = no_mask;
  Index keep = no_mask;
  IntSpan mask_rows = {}; ///< its strides along the items, heads and queries, in rows
  IntSpan keep_rows = {};
  double scale = 1;
  double cap_slope = 0;
  bool hides_at_infinity = false;
  bool is_safe = false;
  TENON_ATTRIBUTES(keys, values, mask, keep, mask_rows, keep_rows, scale, cap_slope,
                   hides_at_infinity, is_safe)
};

constexpr void infer_cached_attention(Inference& in) {
  in.result(DType::f32, concatenated(in[0].shape.first(3), {in[2].shape.back()}));
}

/// (query [items, heads, queries, depth], new keys [rows, shared heads, depth], new values [rows,
/// shared heads, width], `CacheOperands`). It exists only for plans.
inline constexpr Op cached_attention = built_in({.name = "cached_attention",
                                                 .min_operands = 4,
                                                 .attributes = fields_of<CachedAttention>,
                                                 .infer = infer_cached_attention});

} // namespace tenon::inline TENON_ABI::detail
