// A convolution in up to three dimensions.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/common/window.hpp>
#include <tenon/kernels/gemm/cache_blocks.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

enum class ConvMethod : std::uint8_t {
  direct,    ///< a product whose rows are pixels and whose depth runs over the window
  depthwise, ///< groups no wider than a vector, with vectors along all the channels
  winograd,
};

/// The channels of the output and the residual are contiguous; all other strides are free, and
/// count elements. Only the direct method takes an input whose channels are not contiguous.
struct ConvSpec {
  Index batch = 1;
  Index groups = 1;
  Index in_channels = 0;  ///< of one group
  Index out_channels = 0; ///< of one group
  SlidingWindow window{};
  Index in_channel_step = 1;
  Index in_batch_step = 0;
  Index out_batch_step = 0;
  Index residual_batch_step = 0;
  // The weights' strides before packing.
  Index weight_group_step = 0;
  Index weight_out_step = 0;
  Index weight_in_step = 0;
  Epilogue epilogue{};
  /// Winograd's method multiplies up to four times less, with larger packed weights.
  bool allows_winograd = true;
  bool is_repacked = false;       ///< the weights are packed, and so transformed, for every call
  Index pinned_winograd_tile = 0; ///< zero, or the side to use wherever the method applies
  Index pinned_vectors = 0;       ///< of a panel; see `choose_panels`
  PinnedBlocks pinned{};
  bool is_for_amd = is_amd; ///< see `plans_for_amd`

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  ConvMethod method = ConvMethod::direct;
  PanelLayout panels{};
  Index winograd_tile = 0;    ///< the side of the square of outputs: 2 or 4
  bool keeps_taps = false;    ///< for Winograd's method: see winograd/taps.hpp
  bool skips_padding = false; ///< for the direct method: see `pays_to_skip_padding`
  Index strip = 0; ///< output lines, columns of a single line or Winograd tiles done at once
  Index block_rows = 0;
  Index block_depth = 0;   ///< of the sum; for the depthwise method, channels done at once
  Index packed_size = 0;   ///< elements that `pack_conv_weights` writes
  Index scratch_bytes = 0; ///< for each worker

  constexpr Index depth() const { return window.taps() * in_channels; }
  /// The rows of each Winograd point's packed matrix. An odd count keeps the points of one filter
  /// in different sets of the cache.
  constexpr Index point_rows() const { return in_channels | 1; }
  /// For Winograd's method, how many channels have their taps packed together.
  constexpr Index tap_block() const { return keeps_taps ? panels.lanes : in_channels; }
  /// The packed weights of one output channel, by the direct method or Winograd's.
  constexpr Index packed_rows() const {
    if (keeps_taps) return window.taps() * round_up(in_channels, panels.lanes);
    const Index points_but_corners = winograd_tile * (winograd_tile + 4);
    return depth() + points_but_corners * point_rows();
  }
  constexpr bool is_depthwise() const {
    return groups > 1 && in_channels == 1 && out_channels == 1 && in_channel_step == 1;
  }
  constexpr bool is_empty() const { return batch * window.outputs() * groups * out_channels == 0; }

  /// Vector multiply-adds of the direct method.
  constexpr Index steps() const {
    return batch * window.outputs() * groups * depth() * ceil_div(out_channels, panels.lanes);
  }
};

/// A box of outputs in one slice of one image.
struct ConvStrip {
  Index z = 0;
  IndexRange lines;
  IndexRange columns;
};

/// Strips are whole lines, or parts of the line when there is only one.
constexpr bool is_one_line(const ConvSpec& spec) { return spec.window.height.output == 1; }

constexpr Index strip_extent(const ConvSpec& spec) {
  return is_one_line(spec) ? spec.window.width.output : spec.window.height.output;
}

constexpr ConvStrip strip_over(const ConvSpec& spec, Index z, IndexRange range) {
  if (is_one_line(spec)) return {z, {0, 1}, range};
  return {z, range, {0, spec.window.width.output}};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
