// A product of floats whose weights stay narrow: float16, bfloat16, or 8-bit or 4-bit integers with
// a scale for each block of the depth.
//
// The packed weights are panels two vectors wide. Each has its rows, then a row of scales for each
// block, then one of zero points:
//
//     float16, 8 bits   the columns in order
//     bfloat16, 4 bits  column c shares a lane with column c + lanes, which has the high half
//
// Integers are stored signed, but for low halves (see `low_nibble_offset`), and their zero points
// move with them. The formats that round the
// input are laid out as nibble_dot.hpp says.
#pragma once

#include <tenon/kernels/gemm/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Those that end in `offset` subtract zero points. The others' are the middle of their range.
enum class NarrowFormat : std::uint8_t {
  float16,
  bfloat16,
  int8,
  int8_offset,
  int4,
  int4_offset,
  int4_dot, ///< the input is rounded to bytes; the depth and the block are whole `nibble_step`s
  int4_dot_offset,
};

constexpr bool is_quantized(NarrowFormat format) { return format >= NarrowFormat::int8; }
constexpr bool rounds_input(NarrowFormat format) { return format >= NarrowFormat::int4_dot; }

constexpr bool has_offset(NarrowFormat format) {
  using enum NarrowFormat;
  return format == int8_offset || format == int4_offset || format == int4_dot_offset;
}

constexpr Index bits_of(NarrowFormat format) {
  return format >= NarrowFormat::int4 ? 4 : is_quantized(format) ? 8 : 16;
}

/// The 4-bit weights in a 32-bit lane.
inline constexpr Index nibble_step = 8;

/// The input is rounded in pieces of at most this depth, whose products fit 16 bits: a lane has 16
/// of them, each at most 15 * 128.
inline constexpr Index deepest_piece = 32;

/// What a piece of the input keeps beside its bytes.
struct RoundedPiece {
  float scale;
  float sum;
};

/// The rows that are rounded, and then pass over all the weights, together. At a depth of 4,096
/// they take half of an L2 of 512 kB.
inline constexpr Index rounded_block_rows = 64;

inline constexpr int narrow_panel_vectors = 2;
inline constexpr Index narrow_panel_columns = narrow_panel_vectors * lanes_of(DType::f32);

constexpr Index narrow_row_bytes(NarrowFormat format) {
  return narrow_panel_columns * bits_of(format) / 8;
}

/// The height of a tile that widens in registers: with its two vectors, `sums_in_flight`.
inline constexpr int narrow_tile_rows = sums_in_flight / narrow_panel_vectors;

/// Such a tile widens the weights again for every four rows, in up to three instructions a vector
/// for integers and in one for 16-bit floats. Widening them to scratch takes five or six with the
/// store and the loads, but only once, so that pays after two tiles, or after six.
constexpr Index most_narrow_rows(NarrowFormat format) {
  return (is_quantized(format) ? 2 : 6) * narrow_tile_rows;
}

/// Where a value for each block and column lies; strides of zero give one for all.
struct BlockSteps {
  Index block = 0;
  Index column = 0;
};

struct NarrowGemmSpec {
  /// One matrix, with `a` contiguous along the depth and more than one column. `b` is not
  /// described.
  GemmSpec product{};
  NarrowFormat format = NarrowFormat::float16;
  bool is_signed = true; ///< of integers before packing
  Index block = 0;       ///< depths to a scale; all of them for 16-bit floats
  // The weights' strides before packing. For 4 bits they count halves of bytes, low half first.
  Index weight_depth = 0;
  Index weight_column = 0;
  BlockSteps scale_steps{};
  BlockSteps zero_steps{};

  // Filled in by `tuned`.
  Index scratch_bytes = 0; ///< for each worker

  constexpr Index blocks() const { return ceil_div(product.k, block); }
  /// The depth of a rounded piece, which never lies across two blocks.
  constexpr Index piece() const {
    return block >= product.k ? deepest_piece : lesser(block & -block, deepest_piece);
  }
  constexpr Index pieces() const { return ceil_div(product.k, piece()); }
  constexpr Index panels() const { return ceil_div(product.n, narrow_panel_columns); }

  // Within a panel, in bytes. Scales and zero points are floats.
  constexpr Index block_bytes() const { return narrow_panel_columns * size_of(DType::f32); }
  constexpr Index scales() const {
    return round_up(product.k * narrow_row_bytes(format), cache_line_bytes);
  }
  constexpr Index zero_points() const {
    return scales() + (is_quantized(format) ? blocks() * block_bytes() : 0);
  }
  constexpr Index panel_bytes() const {
    return zero_points() + (has_offset(format) ? blocks() * block_bytes() : 0);
  }
  constexpr bool widens_to_scratch() const {
    return product.m > most_narrow_rows(format) && !rounds_input(format);
  }
  constexpr Index packed_bytes() const { return panels() * panel_bytes(); }
};

/// `spec` with its blocks and scratch size chosen.
constexpr NarrowGemmSpec tuned(NarrowGemmSpec spec) {
  spec.product.pinned_vectors = narrow_panel_vectors;
  spec.product = tuned(spec.product, DType::f32);
  // While `a` stays in L2, panels are widened one at a time, and each is fetched from memory in the
  // course of the products of the one before. More rows hide the fetch by their number.
  if (spec.product.m * spec.product.block_depth * size_of(DType::f32) <= l2_bytes) {
    spec.product.block_columns = spec.product.panels.width();
    spec.product.block_rows =
        max_block_rows / spec.product.panels.tile_rows() * spec.product.panels.tile_rows();
  }
  if (spec.widens_to_scratch()) spec.scratch_bytes = spec.product.scratch_bytes;
  if (rounds_input(spec.format))
    spec.scratch_bytes = lesser(spec.product.m, rounded_block_rows) *
                         (spec.product.k + spec.pieces() * Index{sizeof(RoundedPiece)});
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
