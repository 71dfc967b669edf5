// A product or a convolution of 8-bit integers with exact 32-bit sums, and the layout of its packed
// weights.
#pragma once

#include <initializer_list>

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/common/window.hpp>
#include <tenon/simd/byte_dot.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

enum class IntegerMethod : std::uint8_t {
  product,   ///< register tiles over rows of the input, or over gathered windows
  depthwise, ///< one channel to a group, with vectors along the channels
  winograd,  ///< for 3x3 windows; or the product, if the weights would not be exact
  sums,      ///< the input is int32 sums already, which leaves only the epilogue
};

/// From the first pixel of a batch of images to its last.
constexpr Index image_extent(const SlidingWindow& window, Index batch, Index batch_step) {
  keep_stores();
  Index extent = (batch - 1) * batch_step;
  for (const SlidingAxis& axis : {window.depth, window.height, window.width})
    extent += (axis.input - 1) * axis.in_step;
  return extent;
}

/// `epilogue(sum of (a - a_zero) * (b - b_zero))` over each window and the channels of a group,
/// with the padding counted as `a_zero`. A matrix product is a window of one tap over a line of
/// rows, and the matrices of a batch are its groups.
///
/// The channels of the input, the output and the residual are contiguous, and their other strides
/// positive. The pixels of the last two, through the whole batch, are one run of rows.
///
/// The result's type says what the epilogue is. Each of its operations is rounded on its own, so
/// the bits are the same on every processor.
///
///     int32     sum
///     bytes     clamp(saturate(round((sum + bias) * scale) + zero))
///     float32   activation(sum * scale + bias + residual)
struct IntegerSpec {
  ProductDTypes types{DType::u8, DType::i8, DType::i32};
  Index batch = 1;
  Index groups = 1;
  Index in_channels = 0;  ///< of one group
  Index out_channels = 0; ///< of one group
  SlidingWindow window{};
  Index in_batch_step = 0;
  Index out_row = 0;
  Index residual_row = 0;
  // From one group to the next.
  Index in_group_step = 0;
  Index out_group_step = 0;
  Index residual_group_step = 0;
  Index channel_group_step = 0; ///< in what has a value for each channel
  // The weights' strides before packing.
  Index weight_group_step = 0;
  Index weight_out_step = 0;
  Index weight_in_step = 0;
  Index weight_zero_step = 0;   ///< 1 for a zero point for each channel, and 0 for one for all
  Epilogue epilogue{};          ///< only its activation counts: the operands say what else there is
  DType bias_type = DType::i32; ///< an int32 bias is added before the sum becomes a float
  Index bias_step = 0;          ///< as `weight_zero_step`
  Index scale_step = 0;
  bool allows_winograd = true;   ///< it is as exact, but its packed weights are 8 times the size
  bool prefers_winograd = false; ///< wherever it applies, whatever the cost model says
  Index pinned_rows = 0;         ///< of a block, or zero

  // The rest is filled in by `tuned`.
  IntegerMethod method = IntegerMethod::product;
  /// How many of the groups that were described make one of `groups`, as the blocks on the diagonal
  /// of its matrix. The weights' strides are still those of the described ones.
  Index merged = 1;
  Index block_rows = 0;
  Index packed_bytes = 0;
  Index scratch_bytes = 0; ///< for each worker

  constexpr Index rows() const { return batch * window.outputs(); }
  constexpr Index depth() const { return window.taps() * in_channels; }

  /// From the input's first element to just past its last.
  constexpr Index input_extent() const {
    return image_extent(window, batch, in_batch_step) + (groups - 1) * in_group_step + in_channels;
  }
};

/// Zero points have the type of what they belong to.
struct IntegerOperands {
  const void* a = nullptr;
  const std::uint8_t* a_zero = nullptr;
  const std::byte* packed = nullptr;
  const void* bias = nullptr; ///< or null
  const float* scale = nullptr;
  const std::uint8_t* out_zero = nullptr;
  const float* residual = nullptr; ///< or null
  void* out = nullptr;
};

/// A 32-bit lane multiplies four bytes at once: a quad. Tiles take two quads to a step.
inline constexpr Index quad_bytes = 4;
inline constexpr Index step_depth = 2 * quad_bytes;

/// The columns whose sums go through the epilogue together, which makes a cache line of bytes.
inline constexpr Index chunk_columns = cache_line_bytes;

/// The vectors of a panel. ARM has the registers for 16 columns, and x86 needs them for more rows.
inline constexpr int byte_panel_vectors =
    simd::register_count == 32 && simd::register_bytes == 16 ? 4 : 2;
inline constexpr Index byte_panel_columns = byte_panel_vectors * lanes_of(DType::i32);

/// Every height of a tile divides this.
inline constexpr Index byte_tile_rows_multiple = 24;

/// The sums of a block of rows by a chunk stay in L1 beside its input and a panel: 12 kB of 32.
inline constexpr Index near_block_rows = 2 * byte_tile_rows_multiple;

/// Weights that overflow L2 are fetched again for each block, so those have taller ones. So do rows
/// of at most a cache line, which leave L1 to the sums, and whose products take little longer than
/// setting a chunk up.
inline constexpr Index tall_block_rows = 3 * byte_tile_rows_multiple;

/// Where each part of one group's packed weights starts, in bytes; see pack.hpp.
struct ByteMatrixLayout {
  Index depth = 0;   ///< padded to whole steps
  Index columns = 0; ///< padded to whole panels

  constexpr explicit ByteMatrixLayout(const IntegerSpec& spec)
      : depth(round_up(spec.depth(), step_depth)),
        columns(round_up(spec.out_channels, byte_panel_columns)) {}

  constexpr Index steps() const { return depth / step_depth; }
  constexpr Index panel_bytes() const { return depth * byte_panel_columns; }

  static constexpr Index column_sums() { return cache_line_bytes; }
  constexpr Index zero_points() const { return column_sums() + columns * size_of(DType::i32); }
  /// The instruction for each step of each panel, for any input or for a clipped one.
  constexpr Index dots(bool is_clipped) const {
    return zero_points() + columns * size_of(DType::i32) + (is_clipped ? step_count() : 0);
  }
  constexpr Index panels() const { return round_up(dots(true) + step_count(), cache_line_bytes); }
  constexpr Index size() const { return round_up(panels() + depth * columns, cache_line_bytes); }

private:
  constexpr Index step_count() const { return steps() * (columns / byte_panel_columns); }
};

/// A quad that clipping changed, and by how much; see clip.hpp.
struct Outlier {
  std::uint32_t excess;
  std::uint32_t row;
  std::uint32_t quad;
};

/// Adding an outlier takes about twice the time of a quad's ordinary products, and clipping saves
/// up to half of those, so it pays only while under a quarter of the quads have one.
constexpr Index most_outliers(Index bytes) { return bytes / quad_bytes / 4; }

/// Where each part of a worker's scratch memory starts, for the product method.
struct ByteScratchLayout {
  Index row_sums = 0;
  Index outliers = 0;
  Index staged = 0;
  Index size = 0;

  constexpr explicit ByteScratchLayout(const IntegerSpec& spec) {
    const Index block = spec.block_rows * ByteMatrixLayout(spec).depth;
    row_sums = spec.block_rows * chunk_columns * size_of(DType::i32);
    outliers = row_sums + spec.block_rows * size_of(DType::i32);
    staged = round_up(outliers + most_outliers(block) * Index{sizeof(Outlier)}, cache_line_bytes);
    size = round_up(staged + block + simd::register_bytes, cache_line_bytes); // copies overshoot
  }
};

/// The packed depthwise weights of one vector of bytes: their sums, then 16 bits for each tap.
constexpr Index depthwise_block_bytes(Index taps) {
  return simd::register_bytes * (size_of(DType::i32) + round_up(taps, 2) * size_of(DType::i16));
}

inline constexpr Index pointer_bytes = sizeof(void*);

/// How many pixels list their taps at once, in a quarter of L1.
constexpr Index tap_table_rows(Index taps) {
  return clamped<Index>(l1_bytes / 4 / (taps * pointer_bytes), 1, near_block_rows);
}

/// A table of `taps` pointers a row, and after it a pixel of padding.
constexpr Index tap_table_bytes(Index taps) {
  return round_up(tap_table_rows(taps) * taps * pointer_bytes, cache_line_bytes);
}

/// The vector instructions of a step of 8 depths, for one vector of one row, as counted in the
/// tile.
constexpr Index step_cost(simd::ByteDot dot) {
  constexpr Index joined = 5;   // two products, their sum, its widening, and the accumulation
  constexpr Index paired = 6;   // two products, each widened and accumulated
  constexpr Index widened = 11; // eight, and a share of widening the operands of a 4 by 2 tile
  return dot == simd::ByteDot::joined ? joined : dot == simd::ByteDot::paired ? paired : widened;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
