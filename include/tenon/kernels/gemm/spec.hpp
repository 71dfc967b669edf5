// A batched matrix product, and the choice of how to compute it.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/common/share.hpp>
#include <tenon/kernels/gemm/cache_blocks.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// One batch dimension and each operand's stride along it; zero broadcasts.
struct GemmBatchAxis {
  Index extent = 1;
  Index a = 0;
  Index b = 0;
  Index out = 0;
  Index residual = 0;
};

inline constexpr int max_gemm_batch_axes = 4;

enum class GemmMethod : std::uint8_t {
  tiles,   ///< register tiles over panels of `b`
  dots,    ///< dot products, when both operands run along the depth and one is thin
  flipped, ///< a column-major matrix times a vector, as the vector times the transpose
};

/// `out[m,n] = epilogue(a[m,k] * b[k,n])`. Strides count elements and may be zero or negative. The
/// columns of `out` and the residual are contiguous, and `out` overlaps neither `a` nor `b`.
struct GemmSpec {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index a_row = 0;
  Index a_depth = 0;
  Index b_depth = 0;
  Index b_column = 0;
  Index out_row = 0;
  Index residual_row = 0;
  /// `b` is what `pack_gemm_weights` wrote, and its batch strides count packed elements.
  bool b_packed = false;
  Epilogue epilogue{};
  GemmBatchAxis batch[max_gemm_batch_axes] = {};
  Index pinned_vectors = 0; ///< of a panel; see `choose_panels`
  PinnedBlocks pinned{};

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  GemmMethod method = GemmMethod::tiles;
  PanelLayout panels{};
  bool packs_a = false;
  bool reads_b_in_place = false;
  Index block_rows = 0;
  Index block_columns = 0;
  Index block_depth = 0;
  Index scratch_bytes = 0; ///< for each worker

  TENON_INLINE constexpr Index batch_count() const {
    Index count = 1;
    for (const GemmBatchAxis& axis : batch) count *= axis.extent;
    return count;
  }

  /// The elements of one packed matrix. Its layout depends only on `k` and the panels.
  constexpr Index packed_size() const { return k * panels.padded_columns(); }

  /// In `b`, packed or read in place: how far a panel starts for each column before it, and how far
  /// apart the rows of one of `vectors` are.
  constexpr Index panel_step(bool packed) const { return packed ? k : 1; }
  constexpr Index panel_row_step(bool packed, Index vectors) const {
    return packed ? vectors * panels.lanes : b_depth;
  }

  /// Vector multiply-adds.
  TENON_INLINE constexpr Index steps() const {
    return batch_count() * m * k * ceil_div(n, panels.lanes);
  }
};

/// The product of the transposes in the other order, for `n == 1`.
constexpr GemmSpec flipped(GemmSpec spec) {
  keep_stores();
  const GemmSpec from = spec;
  spec.m = 1;
  spec.n = from.m;
  spec.a_depth = from.b_depth;
  spec.b_depth = from.a_depth;
  spec.b_column = from.a_row;
  for (int axis = 0; axis < max_gemm_batch_axes; ++axis) {
    spec.batch[axis].a = from.batch[axis].b;
    spec.batch[axis].b = from.batch[axis].a;
  }
  return spec;
}

constexpr GemmMethod choose_gemm_method(const GemmSpec& spec, Index lanes) {
  if (spec.b_packed) return GemmMethod::tiles;
  const bool along_depth = spec.a_depth == 1 && spec.b_depth == 1 && spec.k >= lanes;
  // Tiles would transpose `b` first, in two or three shuffles a vector, which so few rows cannot
  // repay; and so few columns would leave three quarters of their lanes idle.
  constexpr Index few_rows = 3;
  const Index few_columns = lanes / 4;
  if (along_depth && (spec.m <= few_rows || spec.n <= few_columns)) return GemmMethod::dots;
  const bool contiguous = spec.out_row == 1 && (!spec.epilogue.residual || spec.residual_row == 1);
  const bool flips = spec.n == 1 && spec.m > 1 && contiguous && !spec.epilogue.bias;
  return flips ? GemmMethod::flipped : GemmMethod::tiles;
}

constexpr void choose_gemm_blocks(GemmSpec& spec, DType type) {
  const Index bytes = size_of(type);
  const Index width = spec.panels.width();
  const Index tile_rows = spec.panels.tile_rows();
  // Packing pays when many tiles use a panel that would not otherwise sit well in the cache.
  const bool b_is_near = spec.k * spec.b_depth * bytes <= l1_bytes;
  spec.reads_b_in_place = !spec.b_packed && spec.b_column == 1 && spec.b_depth > 0 &&
                          (b_is_near || spec.m <= 2 * tile_rows);
  // A column-major `a` is packed once each step of a tile is further than a prefetcher looks ahead.
  constexpr Index near_step_bytes = 4 * cache_line_bytes;
  spec.packs_a = spec.a_row == 1 && spec.k * spec.a_depth * bytes > l1_bytes &&
                 spec.a_depth * bytes > near_step_bytes && spec.n > width && spec.m > 1;

  // Walking down a large plain matrix is fast only while the hardware can follow every row. The
  // L2 prefetchers of x86 cores track 32 streams.
  constexpr Index followed_rows = 32;
  const bool walks_far = spec.reads_b_in_place && spec.k * spec.b_depth * bytes > l2_bytes / 2;
  const Index deepest = max_block_depth(spec.panels, type);
  const bool is_one_pass = spec.b_packed && spec.m <= tile_rows;
  const Index depth = is_one_pass ? spec.k : walks_far ? followed_rows : deepest;
  spec.block_depth = even_block(spec.k, pinned_or(spec.pinned.depth, depth));

  // Each block of `b` passes over all of `a`. If that overflows L2 anyway, the block
  // may as well be in L3, of which a core can count on a few times its L2.
  constexpr Index l3_share_bytes = 4 * l2_bytes;
  const bool a_stays = spec.m * spec.block_depth * bytes <= l2_bytes;
  const Index room = a_stays ? l2_bytes / 2 : l3_share_bytes;
  const Index panels_in_cache = room / (spec.block_depth * width * bytes);
  const bool packs_b = !spec.b_packed && !spec.reads_b_in_place;
  const Index block_panels =
      packs_b ? even_block(spec.panels.count(), greater_of<Index>(panels_in_cache, 1))
              : greater_of<Index>(spec.panels.count(), 1);
  spec.block_columns = block_panels * width;
  const PanelLayout block{spec.block_columns, spec.panels.lanes, spec.panels.vectors};
  spec.block_rows =
      choose_block_rows(block, spec.block_depth, spec.block_depth * bytes, type, spec.pinned.rows);
  // A shallow product is bound by its stores, which the hardware follows along a few rows only.
  constexpr Index shallow_depth = 8;
  if (spec.pinned.rows == 0 && spec.k <= shallow_depth && spec.m * spec.n * bytes > l2_bytes)
    spec.block_rows = lesser(spec.block_rows, 2 * tile_rows);
  // Packing reads `a` in runs as long as the block is tall, and 16 tiles make them 4 lines or more.
  constexpr Index packed_tiles = 16;
  if (spec.packs_a) spec.block_rows = greater_of(spec.block_rows, packed_tiles * tile_rows);
}

/// Elements between the rows of a packed block of `a`: whole vectors, and an odd number of them,
/// which spreads the rows over the cache's sets.
constexpr Index packed_a_stride(const GemmSpec& spec) {
  return odd_multiple(spec.block_rows, spec.panels.lanes);
}

/// The scratch elements for `b`; those for `a` follow.
constexpr Index packed_b_scratch(const GemmSpec& spec) {
  if (spec.b_packed) return 0;
  if (!spec.reads_b_in_place) return spec.block_depth * spec.block_columns;
  return spec.n % spec.panels.lanes == 0 ? 0 : spec.block_depth * spec.panels.width();
}

/// `spec` with its method, blocks and scratch size chosen. `type` is float32 or float64.
constexpr GemmSpec tuned(GemmSpec spec, DType type) {
  spec.type = type;
  spec.method = choose_gemm_method(spec, lanes_of(type));
  if (spec.method == GemmMethod::flipped) spec = flipped(spec);
  spec.panels = choose_panels(spec.n, type, spec.pinned_vectors);
  if (spec.method == GemmMethod::dots) return spec;
  choose_gemm_blocks(spec, type);
  const Index for_a = spec.packs_a ? spec.block_depth * packed_a_stride(spec) : 0;
  spec.scratch_bytes = round_up((packed_b_scratch(spec) + for_a) * size_of(type), cache_line_bytes);
  return spec;
}

/// The operands of matrix number `item`, counting with the last batch axis fastest.
template <class T>
TENON_INLINE ProductOperands<T> batch_item(const GemmSpec& spec, ProductOperands<T> operands,
                                           Index item) {
  for (int i = max_gemm_batch_axes - 1; i >= 0 && item > 0; --i) {
    const GemmBatchAxis& axis = spec.batch[i];
    if (axis.extent == 1) continue;
    const Index position = item % axis.extent;
    item /= axis.extent;
    operands.a += position * axis.a;
    operands.b += position * axis.b;
    operands.out += position * axis.out;
    operands.residual = offset_if_present(operands.residual, position * axis.residual);
  }
  return operands;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
