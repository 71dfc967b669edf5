// How the direct method of convolution cuts a layer into strips and blocks, and where a strip finds
// its input.
#pragma once

#include <tenon/kernels/conv/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Elements between neighbours in an image.
struct ImageSteps {
  Index channel = 0;
  Index x = 0;
  Index output_line = 0; ///< between the inputs of neighbouring lines of outputs
  Index window_line = 0; ///< between the lines of a window
  Index window_slice = 0;
  Index size = 0; ///< of the whole, if staged
};

constexpr bool is_nchw(const ConvSpec& spec) {
  return spec.in_channel_step != 1 || spec.groups * spec.in_channels == 1;
}

/// Whether the windows of `lines` outputs skip so many lines that each is best staged on its own.
constexpr bool stages_windows_apart(const SlidingAxis& height, Index lines) {
  return lines * height.size < height.reach(lines);
}

constexpr Index staged_lines(const SlidingAxis& height, Index lines) {
  return lesser(lines * height.size, height.reach(lines));
}

/// Where the tiles find the input of `lines` by `columns` outputs. Staging keeps the input's order,
/// so it copies whole runs.
constexpr ImageSteps source_steps(const ConvSpec& spec, Index lines, Index columns) {
  const auto& [depth, height, width] = spec.window;
  if (!spec.window.is_padded() || spec.skips_padding)
    return {spec.in_channel_step, width.in_step, height.in_step * height.stride,
            height.in_step * height.dilation, depth.in_step * depth.dilation};
  const Index channels = spec.groups * spec.in_channels;
  const Index x = is_nchw(spec) ? 1 : channels;
  const Index line = x * width.reach(columns);
  const Index slice = line * staged_lines(height, lines);
  const Index volume = slice * depth.size;
  const bool apart = stages_windows_apart(height, lines);
  return {is_nchw(spec) && channels > 1 ? volume : 1,
          x,
          line * (apart ? height.size : height.stride),
          line * (apart ? 1 : height.dilation),
          slice,
          is_nchw(spec) ? volume * channels : volume};
}

/// Writes the offset of each tap in an input with these `steps`, or of every `joined`th along the
/// width, and returns how many there are.
constexpr Index list_taps(const SlidingWindow& window, const ImageSteps& steps, Index* offsets,
                          Index joined = 1) {
  keep_stores();
  const Index tap_step = window.width.dilation * steps.x;
  Index count = 0;
  for (Index z = 0; z < window.depth.size; ++z)
    for (Index y = 0; y < window.height.size; ++y)
      for (Index x = 0; x < window.width.size; x += joined)
        offsets[count++] = z * steps.window_slice + y * steps.window_line + x * tap_step;
  return count;
}

/// Makes the pixels of a 1x1 convolution one line where their strides allow, across the batch too.
constexpr ConvSpec with_joined_axes(ConvSpec spec) {
  SlidingAxis& width = spec.window.width;
  const auto is_plain = [](const SlidingAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
  };
  const auto join = [&](SlidingAxis& outer) {
    if (!is_plain(outer) || !is_plain(width)) return false;
    const Index length = width.output;
    const bool follows = outer.in_step == length * width.in_step &&
                         outer.out_step == length * width.out_step &&
                         outer.residual_step == length * width.residual_step;
    if (length == 1) width = outer;
    else if (follows || outer.output == 1) width.input = width.output = length * outer.output;
    else return false;
    outer = {};
    return true;
  };
  SlidingAxis images{.input = spec.batch,
                     .output = spec.batch,
                     .in_step = spec.in_batch_step,
                     .out_step = spec.out_batch_step,
                     .residual_step = spec.residual_batch_step};
  if (join(spec.window.height) && join(spec.window.depth) && join(images)) spec.batch = 1;
  return spec;
}

/// Scratch memory starts with the offset of each run.
constexpr Index run_table_bytes(const ConvSpec& spec) {
  return round_up(spec.window.taps() * Index{sizeof(Index)}, cache_line_bytes);
}

/// The outputs from `first` on, and before `last`, that have the same taps inside the input.
constexpr IndexRange outputs_alike(const SlidingAxis& axis, Index first, Index last) {
  const IndexRange taps = axis.taps_inside(first);
  // Until the tap before these enters the input, or the last of them leaves it.
  const auto reaches = [&](Index tap, Index bound) {
    return first + ceil_div(bound - axis.start(first) - tap * axis.dilation, axis.stride);
  };
  if (taps.first > 0) last = lesser(last, reaches(taps.first - 1, 0));
  if (taps.last > 0) last = lesser(last, reaches(taps.last - 1, axis.input));
  return {first, last};
}

/// The share of all the taps along an axis that fall inside the input.
constexpr double share_inside(const SlidingAxis& axis) {
  keep_stores();
  Index inside = 0;
  for (IndexRange run; run.last < axis.output;
       inside += run.size() * axis.taps_inside(run.first).size())
    run = outputs_alike(axis, run.last, axis.output);
  return static_cast<double>(inside) / static_cast<double>(axis.output * axis.size);
}

/// Much of a dilated window may lie in the padding. The outputs are then done in boxes whose
/// windows have the same taps inside, with only those, and from the input where it is. Each box
/// passes over the weights again, which in an image only a good share of skipped taps repays.
constexpr bool pays_to_skip_padding(const ConvSpec& spec) {
  constexpr Index most_taps = 16;     // along an axis, each of which adds two rows of boxes
  constexpr Index least_channels = 8; // a shorter sum does not repay storing its parts
  constexpr double most_inside = 0.9; // an estimate; see bench/operators.py
  const auto& [depth, height, width] = spec.window;
  if (spec.is_empty() || !spec.window.is_padded() || height.dilation * width.dilation == 1 ||
      greater_of(height.size, width.size) > most_taps || spec.in_channels < least_channels)
    return false;
  return is_one_line(spec) || share_inside(height) * share_inside(width) <= most_inside;
}

inline constexpr Index max_short_line_taps = 32;

/// Whether short_line.hpp suits: the weights stay in L1, and the input and the output nearly do.
/// That is a few microseconds at most, which is too little to share among threads.
constexpr bool is_short_line(const ConvSpec& spec) {
  const auto& [depth, height, width] = spec.window;
  constexpr Index floats_in_l1 = l1_bytes / Index{sizeof(float)};
  const Index per_output = spec.in_channels * width.stride + spec.out_channels;
  const bool is_line = depth.size * depth.output * height.size * height.output == 1 &&
                       depth.pad == 0 && height.pad == 0 && depth.input * height.input == 1;
  return spec.type == DType::f32 && spec.method == ConvMethod::direct && spec.groups == 1 &&
         is_line && spec.packed_size <= floats_in_l1 &&
         spec.batch * width.output * per_output <= floats_in_l1 &&
         width.size <= max_short_line_taps && !width.is_padded();
}

constexpr void tune_direct(ConvSpec& spec, DType type) {
  spec.skips_padding = pays_to_skip_padding(spec);
  const ConvSpec joined = with_joined_axes(spec);
  const auto& [depth, height, width] = joined.window;
  const Index bytes = size_of(type);
  spec.packed_size = spec.groups * spec.depth() * spec.panels.padded_columns();

  const Index pixel_bytes =
      greater_of<Index>(spec.groups * spec.in_channels, 1) * depth.size * bytes;
  const Index unit_bytes = pixel_bytes * (is_one_line(joined) ? width.stride * height.size
                                                              : lesser(height.stride, height.size) *
                                                                    width.reach(width.output));
  // Weights that fit half of L2 stay there, and a strip's input shares the other half with its
  // staged copy and its output. Larger ones are fetched again for each strip, so strips are long.
  constexpr Index half_of_l2 = l2_bytes / 2;
  constexpr Index sharers = 3; // the input, its staged copy and the output
  const bool weights_stay = spec.packed_size * bytes <= half_of_l2;
  const Index room = weights_stay ? half_of_l2 / sharers : half_of_l2;
  spec.block_depth = pinned_or(spec.pinned.depth, max_block_depth(spec.panels, type));
  // A product that passes over its input once is not cut, so each block can prefetch the next.
  const bool is_one_pass = weights_stay && is_one_line(joined) && spec.groups == 1 &&
                           !spec.window.is_padded() && spec.depth() <= spec.block_depth;
  Index longest = is_one_pass ? width.output : room / greater_of<Index>(unit_bytes, 1);
  constexpr Index least_boxed_pixels = 4096; // so that a strip's boxes repay their weights
  if (spec.skips_padding && !is_one_line(joined))
    longest = greater_of(longest, ceil_div(least_boxed_pixels, width.output));
  spec.strip =
      even_block(strip_extent(joined), pinned_or(spec.pinned.strip, greater_of<Index>(longest, 1)));

  const Index row_depth = lesser(spec.depth(), spec.block_depth);
  spec.block_rows =
      choose_block_rows(spec.panels, spec.depth(), row_depth * bytes, type, spec.pinned.rows);
  const ConvStrip strip = strip_over(joined, 0, {0, spec.strip});
  const Index staged = source_steps(joined, strip.lines.size(), strip.columns.size()).size;
  spec.scratch_bytes = run_table_bytes(spec) + round_up(staged * bytes, cache_line_bytes);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
