// Chooses how an integer product or convolution is computed.
#pragma once

#include <tenon/kernels/common/pinned_blocks.hpp>
#include <tenon/kernels/integer/winograd_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Groups that are narrower than a panel are merged until they fill it. That multiplies as many
/// zeros as padding each would, and gathers and finishes them all at once.
constexpr void merge_groups(IntegerSpec& spec) {
  const bool lie_side_by_side =
      spec.in_group_step == spec.in_channels && spec.channel_group_step == spec.out_channels;
  if (!lie_side_by_side) return;
  for (Index count = 2; count * spec.out_channels <= byte_panel_columns; ++count)
    if (spec.groups % count == 0) spec.merged = count;
  spec.groups /= spec.merged;
  for (Index* size : {&spec.in_channels, &spec.out_channels, &spec.in_group_step,
                      &spec.out_group_step, &spec.residual_group_step, &spec.channel_group_step})
    *size *= spec.merged;
}

/// `spec` with its method, blocks and sizes chosen.
constexpr IntegerSpec tuned(IntegerSpec spec) {
  const Index sums_bytes = near_block_rows * chunk_columns * size_of(DType::i32);
  const bool is_depthwise = spec.groups > 1 && spec.in_channels == 1 && spec.out_channels == 1 &&
                            spec.channel_group_step == 1;
  if (spec.types.left == DType::i32) {
    spec.method = IntegerMethod::sums;
    spec.block_rows = near_block_rows;
    spec.scratch_bytes = sums_bytes;
  } else if (is_depthwise) {
    const Index taps = spec.window.taps();
    spec.method = IntegerMethod::depthwise;
    spec.block_rows = tap_table_rows(taps);
    spec.packed_bytes = ceil_div(spec.groups, simd::register_bytes) * depthwise_block_bytes(taps);
    spec.scratch_bytes = sums_bytes + tap_table_bytes(taps) + round_up(spec.groups, chunk_columns);
  } else {
    merge_groups(spec);
    const ByteMatrixLayout layout(spec);
    const bool is_shallow = layout.depth <= cache_line_bytes;
    const Index tallest = spec.pinned_rows > 0 || is_shallow || layout.size() > l2_bytes / 2
                              ? tall_block_rows
                              : near_block_rows;
    const Index fitting =
        pinned_or(spec.pinned_rows, l2_bytes / 2 / layout.depth) / byte_tile_rows_multiple;
    spec.method = IntegerMethod::product;
    spec.block_rows = lesser(
        clamped(fitting * byte_tile_rows_multiple, byte_tile_rows_multiple, tallest), spec.rows());
    spec.packed_bytes = spec.groups * layout.size();
    spec.scratch_bytes = ByteScratchLayout(spec).size;
    if (spec.allows_winograd && winograd_bytes_pay(spec)) {
      // Packing may yet find that these weights need the direct product, so there is room for both.
      const WinogradByteLayout winograd(spec);
      spec.method = IntegerMethod::winograd;
      spec.packed_bytes = greater_of(spec.packed_bytes, winograd.size());
      spec.scratch_bytes = greater_of(spec.scratch_bytes, winograd.scratch_bytes());
    }
  }
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
