// Attention on floats, and its two products for a block of queries.
#pragma once

#include <tenon/kernels/gemm/spec.hpp>
#include <tenon/kernels/rowwise/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct MatrixStrides {
  Index row = 0;
  Index col = 0;
};

/// One head. No extent is zero, the output's columns are contiguous, and so are the masks'.
struct AttentionHead {
  Index queries = 0;
  Index keys = 0;
  Index depth = 0; ///< of a query or a key
  Index width = 0; ///< of a value
  MatrixStrides query;
  MatrixStrides key;
  MatrixStrides value;
  Index out_row = 0;
  Index mask_row = 0;
  bool is_masked = false;
  float scale = 1;
  Index keep_row = 0;
  bool has_keep = false;          ///< whether bools say which scores count; the others are zero
  bool hides_at_infinity = false; ///< whether minus infinity in the mask replaces the score
  bool zeroes_nan_rows = false;   ///< whether a query whose weights are NaN gets zeros for them
  /// Unless zero, `tanh(cap_slope * product)` is scaled in the product's place. Only attention over
  /// caches has it, so a fixed spec never does.
  float cap_slope = 0;
};

/// Queries at a time, and half as many if their scores would overflow L1. Tiles of 3, 4, 6 or 8
/// rows divide both.
inline constexpr Index max_attention_block = 48;

/// The walk is over the heads. Its operands are the output, query, key, value, mask and `keep`.
struct AttentionSpec {
  bool fits = false;
  Walk<6, max_line_axes> walk;
  AttentionHead head;
  Index block = 0; ///< queries at a time
  GemmSpec scoring;
  GemmSpec mixing;

  // Where each part of a worker's scratch starts, in floats. The scores come first.
  Index packed_keys = 0;
  Index packed_values = 0;
  Index for_products = 0;
  Index scratch_bytes = 0;

  constexpr Index blocks() const { return ceil_div(head.queries, block); }
};

/// The keys and values are packed if there are at least `queries_to_pack`.
constexpr AttentionSpec attention_spec(const AttentionHead& head, IntSpan batch,
                                       Span<IntSpan> batch_strides,
                                       Index queries_to_pack = rows_to_repay_packing) {
  keep_stores();
  AttentionSpec spec;
  spec.head = head;
  spec.fits = arrange(spec.walk, batch, batch_strides, 0);
  constexpr Index bytes = sizeof(float);
  constexpr Index line = cache_line_bytes / bytes;
  const Index pitch = odd_multiple(head.keys, line);
  const bool fits_l1 = pitch * max_attention_block * bytes <= l1_bytes;
  spec.block = lesser(head.queries, fits_l1 ? max_attention_block : max_attention_block / 2);
  const bool packs = head.queries >= queries_to_pack;
  spec.scoring = tuned({.m = spec.block,
                        .n = head.keys,
                        .k = head.depth,
                        .a_row = head.query.row,
                        .a_depth = head.query.col,
                        .b_depth = head.key.col,
                        .b_column = head.key.row,
                        .out_row = pitch,
                        .b_packed = packs},
                       DType::f32);
  spec.mixing = tuned({.m = spec.block,
                       .n = head.width,
                       .k = head.keys,
                       .a_row = pitch,
                       .a_depth = 1,
                       .b_depth = head.value.row,
                       .b_column = head.value.col,
                       .out_row = head.out_row,
                       .b_packed = packs},
                      DType::f32);
  spec.packed_keys = spec.block * pitch;
  spec.packed_values = spec.packed_keys + (packs ? round_up(spec.scoring.packed_size(), line) : 0);
  spec.for_products = spec.packed_values + (packs ? round_up(spec.mixing.packed_size(), line) : 0);
  spec.scratch_bytes =
      spec.for_products * bytes + greater_of(spec.scoring.scratch_bytes, spec.mixing.scratch_bytes);
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
