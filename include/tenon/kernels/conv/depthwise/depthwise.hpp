// Depthwise convolution, with vectors along the channels. It also takes groups of up to one
// vector, where each lane reads each channel of its group in turn.
//
// Layout: NHWC; the packed weights are [vector of channels][member of a group][tap][lane]. Loops:
// image and slice, band of lines, block of channels, tile of columns, and then those of tile.hpp.
#pragma once

#include <tenon/kernels/conv/depthwise/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> void pack_depthwise_weights(const ConvSpec& spec, const T* weights, T* packed) {
  keep_stores();
  constexpr Index lanes = simd::lanes<T>;
  for (Index first = 0; first < spec.panels.columns; first += lanes) {
    const Index count = lesser(lanes, spec.panels.columns - first);
    Index filters[lanes] = {};
    for (Index lane = 0; lane < count; ++lane)
      filters[lane] = (first + lane) / spec.out_channels * spec.weight_group_step +
                      (first + lane) % spec.out_channels * spec.weight_out_step;
    for (Index row = 0; row < spec.depth(); ++row, packed += lanes) {
      const T* const tap = weights + row / spec.window.taps() * spec.weight_in_step +
                           spec.window.weight_offset(row % spec.window.taps());
      for (Index lane = 0; lane < lanes; ++lane)
        packed[lane] = lane < count ? tap[filters[lane]] : 0;
    }
  }
}

/// Covers `channels` of a band with tiles of `Pixels`. The last moves left to fit, unless that
/// would add a residual twice.
template <class T, int Taps, int Stride, Grouping Groups, int Pixels>
TENON_INLINE void cover_band(const ConvSpec& spec, const DepthwiseBand<T>& band,
                             IndexRange channels) {
  using enum TileEdge;
  const SlidingAxis& width = spec.window.width;
  const bool may_overlap = band.columns.size() >= Pixels && band.operands.residual == nullptr;
  for (Index next = band.columns.first; next < band.columns.last; next += Pixels) {
    const Index x = may_overlap ? lesser(next, band.columns.last - Pixels) : next;
    const bool is_regular = x + Pixels <= band.columns.last && width.start(x) >= -(Taps / 2) &&
                            width.start(x) + width.reach(Pixels) <= width.input + Taps / 2;
    if (is_regular) {
      DepthwiseTile<T, Taps, Stride, Groups, Pixels, ends>::compute(spec, band, x, channels);
    } else {
      DepthwiseBand<T> part = band;
      part.columns.last = lesser(x + Pixels, band.columns.last);
      DepthwiseTile<T, Taps, Stride, Groups, depthwise_pixels, anywhere>::compute(spec, part, x,
                                                                                  channels);
    }
  }
}

template <class T, int Taps, int Stride, Grouping Groups = Grouping::one, bool MayBeRagged = true>
void depthwise_band(const ConvSpec& spec, const DepthwiseBand<T>& band) {
  keep_stores();
  constexpr int widest = depthwise_pixels;
  const Index length = band.columns.size();
  const bool narrower_will_do = ceil_div(length, widest) * (widest - 1) >= length;
  // Without masks, a last partial vector is left to a slower tile.
  const Index channels = spec.panels.columns;
  const Index whole = simd::has_lane_masks ? channels : channels / simd::lanes<T> * simd::lanes<T>;
  for (Index first = 0; first < whole; first += spec.block_depth) {
    const IndexRange block{first, lesser(first + spec.block_depth, whole)};
    if (narrower_will_do) cover_band<T, Taps, Stride, Groups, widest - 1>(spec, band, block);
    else cover_band<T, Taps, Stride, Groups, widest>(spec, band, block);
  }
  if constexpr (MayBeRagged && !simd::has_lane_masks && Groups != Grouping::vector)
    for (Index x = band.columns.first; whole < channels && x < band.columns.last; x += widest)
      DepthwiseTile<T, Taps, Stride, Groups, widest, TileEdge::ragged>::compute(spec, band, x,
                                                                                {whole, channels});
}

template <class T> DepthwiseFunction<T> find_depthwise_band(const ConvSpec& spec) {
  const SlidingAxis& width = spec.window.width;
  using enum Grouping;
  if (grouping_of(spec) == vector)
    return width.stride == 1 ? depthwise_band<T, 3, 1, vector> : depthwise_band<T, 3, 2, vector>;
  if constexpr (simd::has_lane_choice)
    if (grouping_of(spec) == part_of_vector)
      return width.stride == 1 ? depthwise_band<T, 3, 1, part_of_vector>
                               : depthwise_band<T, 3, 2, part_of_vector>;
  switch (depthwise_taps(width)) {
  case 3: return width.stride == 1 ? depthwise_band<T, 3, 1> : depthwise_band<T, 3, 2>;
  case 5: return width.stride == 1 ? depthwise_band<T, 5, 1> : depthwise_band<T, 5, 2>;
  case 7: return depthwise_band<T, 7, 1>;
  default: return depthwise_band<T, 1, 1>;
  }
}

/// Lists the runs of output line `y` of slice `z`, and returns their end.
constexpr DepthwiseRun* list_depthwise_runs(const ConvSpec& spec, Index z, Index y,
                                            DepthwiseRun* runs) {
  keep_stores();
  const auto& [depth, height, width] = spec.window;
  const IndexRange slices = depth.taps_inside(z);
  const IndexRange lines = height.taps_inside(y);
  const Index taps = depthwise_taps(width);
  for (Index slice = slices.first; slice < slices.last; ++slice) {
    for (Index line = lines.first; line < lines.last; ++line) {
      const Index input = (depth.start(z) + slice * depth.dilation) * depth.in_step +
                          (height.start(y) + line * height.dilation) * height.in_step;
      for (Index tap = 0; tap < width.size; tap += taps) {
        const Index column = tap * width.dilation - width.pad;
        const Index number = (slice * height.size + line) * width.size + tap;
        for (Index member = 0; member < spec.in_channels; ++member)
          *runs++ = {input + column * width.in_step,
                     (member * spec.window.taps() + number) * spec.panels.lanes, column, member};
      }
    }
  }
  return runs;
}

/// Computes a box of one slice, in bands of the lines whose windows meet the same padding.
template <class T>
void convolve_depthwise_strip(const ConvSpec& spec, const ConvRoutines<T>& routines,
                              const ProductOperands<T>& operands, Index image,
                              const ConvStrip& strip, DepthwiseRun* runs) {
  keep_stores();
  const SlidingAxis& height = spec.window.height;
  constexpr Index most_lines = 8; // taller bands lose the hardware's prefetching
  const auto is_inside = [&](Index y) {
    return height.start(y) >= 0 && height.start(y) + height.reach(1) <= height.input;
  };
  for (Index y = strip.lines.first, lines = 0; y < strip.lines.last; y += lines) {
    lines = 1;
    while (lines < most_lines && y + lines < strip.lines.last && is_inside(y) &&
           is_inside(y + lines))
      ++lines;
    routines.depthwise(spec, {at_pixel(spec, operands, image, strip.z, y, 0), runs,
                              list_depthwise_runs(spec, strip.z, y, runs), lines, strip.columns,
                              ClampBounds<T>::of(spec.epilogue), routines.tiles.activate});
  }
}

template <class T>
void convolve_depthwise(const ConvSpec& spec, const ConvRoutines<T>& routines,
                        const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const Index slices = spec.window.depth.output;
  const Index extent = strip_extent(spec);
  const Index total = spec.batch * slices * extent;
  const Index steps = spec.batch * spec.window.outputs() * spec.packed_size / simd::lanes<T>;
  const Index tasks = threads_worth(steps, workers.threads());
  constexpr Index steps_between_checks = Index{1} << 22; // about a millisecond
  const Index lines_between_checks = 1 + steps_between_checks * total / (steps + 1);
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    keep_stores();
    for_each_item(even_part(total, tasks, task), extent, [&](Index item, IndexRange range) {
      keep_stores();
      const Index size = workers.cancellation == nullptr ? range.size() : lines_between_checks;
      for (Index first = range.first; first < range.last && !workers.is_cancelled(); first += size)
        convolve_depthwise_strip(
            spec, routines, operands, item / slices,
            strip_over(spec, item % slices, {first, lesser(first + size, range.last)}),
            reinterpret_cast<DepthwiseRun*>(scratch));
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
