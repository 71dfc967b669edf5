// Which convolutions the depthwise method takes, and how it cuts them up.
#pragma once

#include <tenon/kernels/conv/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The most outputs that are summed together, and so share the loads of their inputs. With the
/// weights of seven taps and one input, their sums fill 16 registers.
inline constexpr int depthwise_pixels = 8;

/// Taps along the width that are applied at once.
struct DepthwiseRun {
  Index input = 0;   ///< the offset of its line
  Index weights = 0; ///< and of its first weight
  Index column = 0;  ///< that its first tap reads for output zero
  Index member = 0;  ///< the input channel within a group
};

/// How many channels a group has.
enum class Grouping : std::uint8_t { one, part_of_vector, vector };

/// How many undilated taps along the width a tile applies at once.
constexpr int depthwise_taps(const SlidingAxis& width) {
  const bool is_common =
      width.size == 3 || width.size == 5 || (width.size == 7 && width.stride == 1);
  return is_common && width.dilation == 1 && width.stride <= 2 ? static_cast<int>(width.size) : 1;
}

constexpr bool has_groups_within_vectors(const ConvSpec& spec, Index lanes) {
  const Index group = spec.in_channels;
  return (simd::has_lane_choice || group == lanes) && spec.groups > 1 && group > 1 &&
         lanes % group == 0 && spec.out_channels == group && spec.in_channel_step == 1 &&
         depthwise_taps(spec.window.width) == 3;
}

constexpr Grouping grouping_of(const ConvSpec& spec) {
  if (spec.in_channels == 1) return Grouping::one;
  return spec.in_channels == spec.panels.lanes ? Grouping::vector : Grouping::part_of_vector;
}

/// The weights are a packed matrix of a group's inputs and taps by all the output channels, in
/// panels one vector wide.
constexpr void tune_depthwise(ConvSpec& spec, DType type) {
  spec.panels = {spec.groups * spec.out_channels, lanes_of(type), 1};
  spec.packed_size = spec.depth() * spec.panels.padded_columns();
  // A tile goes down the image with as many channels as keep its inputs in half of L1, which
  // leaves the rest to the outputs. The processor fetches cache lines in pairs.
  constexpr Index room = l1_bytes / 2;
  constexpr Index least_lines = 2;
  const SlidingAxis& width = spec.window.width;
  const Index held = (width.reach(depthwise_pixels) + width.size) * spec.depth() / width.size;
  const Index line = cache_line_bytes / size_of(type);
  const Index lines = greater_of<Index>(room / (held * cache_line_bytes), least_lines);
  spec.block_depth = even_block(ceil_div(spec.panels.columns, line),
                                pinned_or(ceil_div(spec.pinned.depth, line), lines)) *
                     line;
  spec.scratch_bytes = round_up(spec.depth() * Index{sizeof(DepthwiseRun)}, cache_line_bytes);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
