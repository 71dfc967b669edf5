// Appends to a cache of keys and one of values, and attends to all that they then hold.
//
// Layout: as in cached_attention_spec.hpp. The loops are those of attention.hpp, whose spec is made
// here for the length at hand. The heads of a group read one head of the caches; with one query
// each they are the rows of one product, which reads it once.
#pragma once

#include <tenon/kernels/rowwise/attention.hpp>
#include <tenon/kernels/rowwise/cached_attention_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct CachedAttentionOperands {
  const float* query;
  const float* new_keys;
  const float* new_values;
  const CacheOperands& held;
  float* out;
};

/// The rows go into the room past the length, so the cache is as it was until that is raised.
inline void append_rows(const CachedAttentionSpec& spec, const CacheUse& use, const float* rows,
                        const CacheOperands& held) {
  keep_stores();
  const CacheRows& cache = held.caches[use.number];
  for (Index head = 0; head < spec.items * spec.groups; ++head)
    for (Index row = 0; row < spec.new_rows; ++row)
      std::memcpy(cache.data + head * cache.head + (held.length + row) * use.width,
                  rows + head * use.head + row * use.row,
                  static_cast<std::size_t>(use.width) * sizeof(float));
}

inline AttentionSpec spec_for_length(const CachedAttentionSpec& spec, const CacheOperands& held) {
  const Index keys = held.length + spec.new_rows;
  const bool heads_are_rows = spec.queries == 1;
  const auto row_of = [&](const HeadStrides& strides) {
    return heads_are_rows ? strides.head : strides.row;
  };
  const AttentionHead head{.queries = heads_are_rows ? spec.group_size : spec.queries,
                           .keys = keys,
                           .depth = spec.keys.width,
                           .width = spec.values.width,
                           .query = {row_of(spec.query), 1},
                           .key = {spec.keys.width, 1},
                           .value = {spec.values.width, 1},
                           .out_row = row_of(spec.out),
                           .mask_row = row_of(spec.mask.rows) * keys,
                           .is_masked = spec.mask.number != no_mask,
                           .scale = spec.scale,
                           .keep_row = row_of(spec.keep.rows) * keys,
                           .has_keep = spec.keep.number != no_mask,
                           .hides_at_infinity = spec.hides_at_infinity,
                           .zeroes_nan_rows = spec.zeroes_nan_rows,
                           .cap_slope = spec.cap_slope};
  // The batch is the items, the groups, and the heads in a group.
  const auto by_head = [&](const HeadStrides& strides, Index unit) {
    return Ints{strides.item * unit, strides.head * spec.group_size * unit, strides.head * unit};
  };
  const auto by_group = [&](const CacheUse& use) {
    const Index stride = held.caches[use.number].head;
    return Ints{spec.groups * stride, stride, 0};
  };
  // A packed copy of a cache would serve a lone block of queries only once.
  return attention_spec(head, {spec.items, spec.groups, heads_are_rows ? 1 : spec.group_size},
                        {by_head(spec.out, 1), by_head(spec.query, 1), by_group(spec.keys),
                         by_group(spec.values), by_head(spec.mask.rows, keys),
                         by_head(spec.keep.rows, keys)},
                        max_attention_block / 2 + 1);
}

inline void attend_cached(const CachedAttentionSpec& spec, const CachedAttentionOperands& operands,
                          Workers workers) {
  const CacheOperands& held = operands.held;
  append_rows(spec, spec.keys, operands.new_keys, held);
  append_rows(spec, spec.values, operands.new_values, held);

  const AttentionSpec sized = spec_for_length(spec, held);
  workers.scratch_stride = round_up(sized.scratch_bytes, buffer_alignment);
  if (const Index bytes = workers.threads() * workers.scratch_stride; held.scratch->size() < bytes)
    *held.scratch = Buffer(2 * bytes); // the next token needs a little more
  workers.scratch = held.scratch->data();

  const auto mask = [&](const MaskUse& use) {
    return use.number == no_mask ? nullptr : held.masks[use.number];
  };
  attend(Given{sized},
         {operands.query, held.caches[spec.keys.number].data, held.caches[spec.values.number].data,
          static_cast<const float*>(mask(spec.mask)), operands.out,
          static_cast<const bool*>(mask(spec.keep))},
         workers);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
