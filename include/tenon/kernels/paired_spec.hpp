// Products by Winograd's inner-product identity, for processors whose adders work beside their
// multiply-add units.
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are shared by a whole row or column, so two additions and one multiply-add do
// the work of two multiply-adds. Of every four terms two are paired, which gives four products in
// the time of three. Pairing more is slower whenever another thread shares the core.
//
// Adding `a` to `b` is accurate only if they are of one size. So powers of two first scale each
// row of `b` (and the other way, the matching column of `a`), then each column of `b` and each row
// of `a`. The error is then a small multiple of the rounding of the largest term in a row's sums.
#pragma once

#include <tenon/kernels/gemm_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

inline constexpr int paired_group = 4; ///< consecutive terms, the first two of them paired
inline constexpr int paired_tile_rows = simd::register_count == 32 ? 6 : 4;
inline constexpr Index least_paired_rows = 36;
inline constexpr int paired_tile_vectors = simd::register_count == 32 ? 3 : 2;
inline constexpr int unpaired_tile_rows = tile_rows_for(paired_tile_vectors);
inline constexpr Index paired_width = paired_tile_vectors * simd::lanes<float>; ///< of a panel
/// Rows of `a` are packed two vectors at a time.
inline constexpr Index paired_chunk = 2 * simd::lanes<float>;
/// Short tiles use each weight less, so their panel must stay in the first cache.
inline constexpr Index max_paired_depth = simd::register_count == 32 ? 768 : 256;
/// Between packed rows of `a`: a constant, which spares registers, and an odd number of lines.
inline constexpr Index paired_pitch = max_paired_depth + 16;

/// A product of floats with one matrix of packed weights and contiguous rows of `a`.
///
/// The weights are packed in blocks of the depth. A block holds the factors for `a`'s columns and
/// then its panels. A panel holds its columns' scales, their sums of `b0 b1`, and then its rows.
struct PairedSpec : GemmSpec {
  constexpr Index padded_columns() const { return round_up(n, simd::lanes<float>); }

  constexpr Index block_size(Index depth) const {
    return round_up(depth, paired_chunk) + (2 + round_up(depth, paired_group)) * padded_columns();
  }

  constexpr Index packed_floats() const {
    const Index whole = (k - 1) / block_depth;
    return whole * block_size(block_depth) + block_size(k - whole * block_depth);
  }
};

/// Packing a row of `a` is repaid over a few panels, and a tile's setting up over enough depth.
/// Where the tiles are wide enough to serve a few rows well, large weights are packed this way
/// whatever the rows, so that all the plans of a model share one copy.
constexpr bool is_worth_pairing(const GemmSpec& spec, DType type) {
  const bool is_large = paired_tile_vectors > 2 && spec.k * spec.n * size_of(type) >= l2_bytes / 2;
  return type == DType::f32 && spec.batch_count() == 1 && spec.a_depth == 1 && spec.k >= 96 &&
         spec.n >= 16 * simd::lanes<float> && (is_large || spec.m >= least_paired_rows);
}

/// The packed weights depend only on `k` and `n`.
constexpr PairedSpec paired(const GemmSpec& product) {
  PairedSpec spec{product};
  spec.block_depth = round_up(even_block(spec.k, max_paired_depth), paired_chunk);
  const Index most_rows = lesser(l2_bytes / 2 / (spec.block_depth * 4), max_block_rows);
  spec.block_rows = lesser(spec.m, most_rows);
  spec.scratch_bytes = spec.block_rows * paired_pitch * 4;
  return spec;
}

} // namespace tenon::inline TENON_ISA::detail
