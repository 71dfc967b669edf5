// The sizes of an integer Winograd convolution, and when it pays; see winograd.hpp.
#pragma once

#include <tenon/kernels/integer/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int winograd_byte_side = 6; ///< of a tile's inputs, for 4 outputs
inline constexpr int winograd_byte_points = winograd_byte_side * winograd_byte_side;

/// Tiles at once: three register tiles, whose products by a chunk are 162 kB of L2.
inline constexpr Index winograd_byte_block = 18;

/// The window whose outputs are the tiles, and whose taps are their inputs.
constexpr SlidingWindow winograd_byte_tiles(SlidingWindow window) {
  keep_stores();
  for (SlidingAxis* axis : {&window.height, &window.width}) {
    axis->size = winograd_byte_side;
    axis->stride = winograd_byte_side - 2;
    axis->output = ceil_div(axis->output, axis->stride);
  }
  return window;
}

/// Offsets in bytes.
struct WinogradByteLayout {
  Index depth = 0;   ///< input channels, padded to whole vectors of bytes
  Index columns = 0; ///< padded to whole panels

  constexpr explicit WinogradByteLayout(const IntegerSpec& spec)
      : depth(round_up(spec.in_channels, simd::register_bytes)),
        columns(ByteMatrixLayout(spec).columns) {}

  /// Of one point, in the weights or in the inputs.
  constexpr Index column_bytes() const { return depth * size_of(DType::i16); }

  // In the packed weights, for the chunk that starts at `column`.
  constexpr Index chunk_width(Index column) const {
    return lesser(chunk_columns, columns - column);
  }
  constexpr Index chunk(Index column) const {
    return round_up(ByteMatrixLayout::column_sums() + columns * quad_bytes, cache_line_bytes) +
           column * winograd_byte_points * column_bytes();
  }
  constexpr Index size() const { return chunk(columns); }

  // In a worker's scratch memory, after the sums of one tile.
  static constexpr Index products() { return 4 * 4 * chunk_columns * quad_bytes; }
  static constexpr Index table() {
    return products() + winograd_byte_block * winograd_byte_points * chunk_columns * quad_bytes;
  }
  static constexpr Index padding() {
    return table() + winograd_byte_block * winograd_byte_points * pointer_bytes;
  }
  constexpr Index inputs() const { return round_up(padding() + depth, cache_line_bytes); }
  constexpr Index tile_bytes() const {
    return odd_multiple(winograd_byte_points * column_bytes(), cache_line_bytes);
  }
  constexpr Index scratch_bytes() const { return inputs() + winograd_byte_block * tile_bytes(); }
};

/// Compares the two methods in vector instructions, as counted in their loops.
constexpr bool winograd_bytes_pay(const IntegerSpec& spec) {
  // A dot product instruction does four times the work of a multiply-add, as this method does.
  // Without one, ARM takes four instructions for a product of pairs.
  if (simd::best_byte_dot == simd::ByteDot::direct || simd::is_left_signed) return false;
  const SlidingWindow& window = spec.window;
  for (const SlidingAxis& axis : {window.height, window.width})
    if (axis.size != 3 || axis.stride != 1 || axis.dilation != 1) return false;
  if (spec.groups * spec.merged != 1 || window.depth.size != 1 || window.depth.output != 1)
    return false;

  if (spec.prefers_winograd) return true;

  constexpr Index direct_step =
      step_cost(simd::has_paired_dot ? simd::ByteDot::joined : simd::ByteDot::widened);
  constexpr Index input_transform = 450;  // for a vector of bytes: 24 of 14, and the loads
  constexpr Index output_transform = 200; // for a vector of sums: 10 of 13, and 16 divisions of 3
  // Weights that overflow L2 come at about 4 bytes a cycle, in which 3 instructions run.
  constexpr double weight_byte = 0.75;
  const WinogradByteLayout layout(spec);
  const Index vectors = layout.columns / lanes_of(DType::i32);
  const Index tiles = spec.batch * winograd_byte_tiles(window).outputs();
  const auto real = [](Index count) { return static_cast<double>(count); };
  const double products = real(tiles) * real(winograd_byte_points * layout.depth * vectors);
  const double transforms =
      real(tiles) *
      real(layout.depth / simd::register_bytes * input_transform + vectors * output_transform);
  const double direct =
      real(spec.rows()) * real(ByteMatrixLayout(spec).steps() * vectors * direct_step);
  return greater_of(products, weight_byte * real(layout.size())) + transforms < direct;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
