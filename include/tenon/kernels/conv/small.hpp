// Small convolutions with a fixed spec: each line of outputs is one inlined product.
//
// Layout: as in direct.hpp. Loops: image, line, group, panel, register tile, tap, input channel.
#pragma once

#include <tenon/kernels/conv/direct.hpp>
#include <tenon/kernels/gemm/small.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr Index max_small_conv_taps = 32;

/// Whether the set-up of the general method would show, and one strip covers the image.
constexpr bool is_small(const ConvSpec& spec) {
  // Some 8 microseconds of multiply-adds. An estimate; see bench/declared.py.
  constexpr Index most_steps = 65536;
  // With several tiles to a line, the loops that all layers share are as fast, and stay in the
  // cache.
  constexpr Index least_shared_outputs = 32;
  const SlidingWindow& window = spec.window;
  if (is_short_line(spec) && window.width.output >= least_shared_outputs) return false;
  return spec.method == ConvMethod::direct && !spec.skips_padding && spec.steps() > 0 &&
         spec.steps() <= most_steps && window.taps() <= max_small_conv_taps &&
         window.depth.output == 1 && (!window.is_padded() || spec.strip == strip_extent(spec));
}

template <class Holder>
concept is_small_conv = is_fixed<Holder> && is_small(Holder::value);

struct FixedRuns {
  Index count = 0;
  Index step = 0;
  Index offsets[max_small_conv_taps] = {};
};

constexpr FixedRuns fixed_runs(const ConvSpec& spec, const ImageSteps& steps) {
  FixedRuns fixed;
  const DepthRuns runs = list_runs(spec, steps, fixed.offsets);
  fixed.count = runs.count;
  fixed.step = runs.step;
  return fixed;
}

/// Holds the product that gives one line of one group's outputs.
template <class Holder> struct SmallConvLine {
  static constexpr ConvSpec conv = with_joined_axes(Holder::value);
  static constexpr ImageSteps steps =
      source_steps(conv, conv.window.height.output, conv.window.width.output);
  static constexpr FixedRuns runs = fixed_runs(conv, steps);
  static constexpr GemmSpec value{.m = conv.window.width.output,
                                  .n = conv.out_channels,
                                  .k = conv.depth(),
                                  .a_row = conv.window.width.stride * steps.x,
                                  .a_depth = runs.step,
                                  .out_row = conv.window.width.out_step,
                                  .residual_row = conv.window.width.residual_step,
                                  .b_packed = true,
                                  .epilogue = conv.epilogue,
                                  .panels = conv.panels};
};

template <class T, class Holder>
void convolve_small(const ProductOperands<T>& operands, std::byte* scratch) {
  keep_stores();
  using Line = SmallConvLine<Holder>;
  constexpr const ConvSpec& spec = Line::conv;
  constexpr ImageSteps steps = Line::steps;
  constexpr ConvStrip whole{0, {0, spec.window.height.output}, {0, spec.window.width.output}};
  const ProductOperands<T> used = used_by(spec.epilogue, operands);
  for (Index image = 0; image < spec.batch; ++image) {
    const T* const source = strip_source(spec, used.a + image * spec.in_batch_step, whole, steps,
                                         reinterpret_cast<T*>(scratch));
    for (Index y = 0; y < whole.lines.last; ++y) {
      ProductOperands<T> line = at_pixel(spec, used, image, 0, y, 0);
      line.a = source + y * steps.output_line;
      for (Index group = 0; group < spec.groups; ++group)
        small_matrix<Line, true>(at_channel(spec, line, steps.channel, group, 0));
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
