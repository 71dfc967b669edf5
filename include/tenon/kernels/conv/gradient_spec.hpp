// The gradient of a convolution with respect to its weights, and the choice of how to compute it.
#pragma once

#include <tenon/kernels/conv/direct_spec.hpp>
#include <tenon/kernels/conv/winograd/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `conv` describes the forward convolution, with the steps of its output's gradient in place of
/// the output's. The result is dense: [all output channels, input channels of a group, taps].
struct FilterGradientSpec {
  ConvSpec conv;
  /// The output channels come last instead, as the tiles make them. Only for a pointwise layer.
  bool outputs_last = false;

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  ConvMethod method = ConvMethod::direct;
  PanelLayout panels{};
  Epilogue epilogue{}; ///< none
  Index strip = 0;     ///< output lines, columns of a single line or Winograd tiles done at once
  bool packs_gradient = true;

  // Where each thing lies in scratch memory, in bytes. The offsets of the taps come first.
  Index lines_at = 0;
  Index input_at = 0;    ///< a strip of it, staged or transformed
  Index gradient_at = 0; ///< a strip of it, packed or transformed
  Index products_at = 0;
  Index sums_at = 0;  ///< part of the result, with the output channels last
  Index marks_at = 0; ///< see `GradientGuardLayout`
  Index sizes_at = 0; ///< of the channels, which all workers read from the first one's memory
  Index scratch_bytes = 0;

  /// Takes room in scratch memory, and returns where it starts.
  constexpr Index reserve(Index count, Index element_bytes) {
    const Index start = scratch_bytes;
    scratch_bytes += round_up(count * element_bytes, cache_line_bytes);
    return start;
  }
};

/// The rows of the result, which are input channels and taps, that are summed at once: 16
/// channels of a 3x3 window, and a multiple of every tile's height but 5 and 7.
inline constexpr Index filter_block_rows = 144;

/// A strip's input and its gradient each get a quarter of L2, and the sums the rest.
inline constexpr Index gradient_strip_bytes = l2_bytes / 4;

/// Each strip ends by adding to the whole result, which a sum over fewer pixels or tiles would not
/// repay. An estimate; see bench/gradients.py.
inline constexpr Index least_gradient_depth = 64;

/// Chooses strips of about `pixels` outputs, and takes room to stage the input under one.
constexpr ConvStrip choose_gradient_strip(FilterGradientSpec& spec, Index pixels) {
  const ConvSpec& conv = spec.conv;
  const Index line = is_one_line(conv) ? 1 : greater_of<Index>(conv.window.width.output, 1);
  spec.strip = even_block(strip_extent(conv), greater_of<Index>(pixels / line, 1));
  const ConvStrip strip = strip_over(conv, 0, {0, spec.strip});
  spec.reserve(conv.window.taps(), sizeof(Index));
  spec.lines_at = spec.reserve(strip.lines.size(), sizeof(Index));
  spec.input_at = spec.reserve(source_steps(conv, strip.lines.size(), strip.columns.size()).size,
                               size_of(spec.type));
  return strip;
}

constexpr void tune_direct_gradient(FilterGradientSpec& spec) {
  const ConvSpec& conv = spec.conv;
  const auto& [depth, height, width] = conv.window;
  const Index bytes = size_of(spec.type);
  const Index columns = spec.panels.padded_columns();
  const Index pixel_bytes = greater_of(columns, conv.groups * conv.in_channels) * bytes;
  const ConvStrip strip = choose_gradient_strip(
      spec, clamped<Index>(gradient_strip_bytes / greater_of<Index>(pixel_bytes, 1),
                           least_gradient_depth, max_block_depth(spec.panels, spec.type)));
  // Packing pays when many tiles pass over a panel that is a small part of each pixel.
  // Both numbers are estimates; see bench/gradients.py.
  constexpr Index near_panels = 2;
  constexpr Index many_tiles = 8;
  const bool is_matrix = columns == conv.out_channels && width.out_step > 0 &&
                         (is_one_line(conv) || height.out_step == width.output * width.out_step);
  const bool is_near = width.out_step <= near_panels * spec.panels.width();
  spec.packs_gradient =
      !is_matrix || (!is_near && conv.depth() > many_tiles * spec.panels.tile_rows());
  if (spec.packs_gradient)
    spec.gradient_at = spec.reserve(strip.lines.size() * strip.columns.size() * columns, bytes);
  spec.sums_at = spec.reserve(filter_block_rows * spec.panels.width(), bytes);
}

constexpr void tune_depthwise_gradient(FilterGradientSpec& spec) {
  const auto& [depth, height, width] = spec.conv.window;
  const Index bytes = size_of(spec.type);
  const Index inputs_per_output = depth.size * lesser(height.stride, height.size) * width.stride;
  choose_gradient_strip(spec,
                        gradient_strip_bytes / (inputs_per_output * spec.conv.groups * bytes));
  spec.sums_at =
      spec.reserve(spec.conv.depth() * round_up(spec.conv.groups, lanes_of(spec.type)), bytes);
}

/// Each point of a transformed tile is one matrix product, whose depth runs over the tiles and
/// whose rows are the input channels, a block at a time.
struct WinogradGradientLayout : WinogradLayout {
  static constexpr int tile_side = 4;

  static constexpr Index block_vectors = 3; ///< an estimate; see bench/gradients.py
  Index block = block_vectors * lanes;
  Index blocks = ceil_div(channels, block);

  constexpr explicit WinogradGradientLayout(const ConvSpec& conv)
      : WinogradLayout(conv, tile_side) {}

  constexpr Index widest_pixel(const ConvSpec& conv) const {
    return greater_of(channels, conv.panels.padded_columns());
  }

  /// As many tiles as fit in half of L2, but enough to be worth transforming the products.
  constexpr Index strip(Index bytes) const {
    const Index fitting = l2_bytes / 2 / (points * (channels + width) * bytes);
    return even_block(tiles, greater_of<Index>(fitting, least_gradient_depth));
  }

  /// In vector multiply-adds, for one group.
  constexpr Index time(const ConvSpec& conv, Index bytes) const {
    // Both are estimates; see bench/gradients.py.
    constexpr Index transform_steps = 6; // for each point and vector
    constexpr Index checking_steps = 6;  // the same, for the guard
    const Index out_vectors = ceil_div(conv.out_channels, lanes);
    const Index depth = tiles + checking_steps + transform_steps * ceil_div(tiles, strip(bytes));
    return points * (depth * conv.in_channels * out_vectors +
                     tiles * (channels / lanes + out_vectors) * transform_steps);
  }
};

/// What winograd/gradient_guard.hpp notes of each channel of both operands: its size, and words
/// that mark the pixels that are not zero. Lines are counted as the tiles' inputs lie.
struct GradientGuardLayout {
  static constexpr Index span = 28; ///< outputs of a word: whole tiles, whose inputs fit in 32 bits

  Index inputs;
  Index outputs;
  Index across; ///< words in a line
  Index lines;  ///< of an image
  Index words;  ///< of a channel

  constexpr explicit GradientGuardLayout(const ConvSpec& conv)
      : inputs(conv.groups * conv.in_channels), outputs(conv.groups * conv.out_channels),
        across(ceil_div(conv.window.width.output, span)),
        lines(round_up(conv.window.height.output, WinogradGradientLayout::tile_side) + 2),
        words(conv.batch * lines * across) {}
};

constexpr bool pays_as_winograd(const FilterGradientSpec& spec) {
  const ConvSpec& conv = spec.conv;
  if (!suits_winograd(conv)) return false;
  const Index time = WinogradGradientLayout(conv).time(conv, size_of(spec.type));
  return winograd_wins(conv.groups * time, conv.steps());
}

/// The direct method for a spec that chose Winograd's, which needs it for some operands.
constexpr FilterGradientSpec as_direct(const FilterGradientSpec& spec) {
  FilterGradientSpec direct{.conv = spec.conv, .type = spec.type, .panels = spec.panels};
  tune_direct_gradient(direct);
  return direct;
}

constexpr void tune_winograd_gradient(FilterGradientSpec& spec) {
  const WinogradGradientLayout layout(spec.conv);
  const Index bytes = size_of(spec.type);
  const auto reserve_points = [&](Index count, Index elements) {
    return spec.reserve(count * layout.points * layout.point_stride(elements), bytes);
  };
  spec.strip = layout.strip(bytes);
  spec.reserve(layout.widest_pixel(spec.conv), bytes); // of zeros, where others have the taps
  spec.input_at = reserve_points(layout.blocks, spec.strip * layout.block);
  spec.gradient_at = reserve_points(1, spec.strip * layout.width);
  spec.products_at = reserve_points(1, layout.block * layout.width);
  spec.sums_at = spec.reserve(layout.block * spec.conv.window.taps() * layout.width, bytes);
  const GradientGuardLayout guard(spec.conv);
  spec.sizes_at = spec.reserve(round_up(guard.inputs, layout.lanes) * winograd_taps +
                                   2 * round_up(guard.outputs, layout.lanes),
                               bytes);
  spec.marks_at = spec.reserve((guard.inputs + guard.outputs) * guard.words, sizeof(std::uint32_t));
  spec.scratch_bytes = greater_of(spec.scratch_bytes, as_direct(spec).scratch_bytes);
}

/// `spec` with its method, strips and scratch size chosen. `type` is float32 or float64.
constexpr FilterGradientSpec tuned(FilterGradientSpec spec, DType type) {
  spec.conv = with_joined_axes(spec.conv);
  spec.type = type;
  spec.panels = spec.conv.panels = choose_panels(spec.conv.out_channels, type);
  if (spec.conv.is_depthwise()) {
    spec.method = ConvMethod::depthwise;
    tune_depthwise_gradient(spec);
  } else if (pays_as_winograd(spec)) {
    spec.method = ConvMethod::winograd;
    tune_winograd_gradient(spec);
  } else {
    tune_direct_gradient(spec);
  }
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
