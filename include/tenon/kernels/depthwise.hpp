// Depthwise convolution, with vectors along the channels. It also takes groups that are a fraction
// of a vector, where each lane reads each channel of its group in turn.
#pragma once

#include <tenon/kernels/conv_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Neighbouring outputs that are summed together, and so share the loads of their inputs.
inline constexpr int depthwise_pixels = 8;

/// Taps along the width that are applied at once.
struct DepthwiseRun {
  Index input = 0;   ///< the offset of its line
  Index weights = 0; ///< and of its first weight
  Index column = 0;  ///< that its first tap reads for output zero
  Index member = 0;  ///< the input channel within a group
};

/// How many undilated taps along the width a tile applies at once.
constexpr int depthwise_taps(const SlidingAxis& width) {
  const bool is_common =
      width.size == 3 || width.size == 5 || (width.size == 7 && width.stride == 1);
  return is_common && width.dilation == 1 && width.stride <= 2 ? static_cast<int>(width.size) : 1;
}

constexpr bool has_groups_within_vectors(const ConvSpec& spec, Index lanes) {
  const Index group = spec.in_channels;
  return simd::has_lane_choice && spec.groups > 1 && group > 1 && group < lanes &&
         lanes % group == 0 && spec.out_channels == group && spec.in_channel_step == 1 &&
         depthwise_taps(spec.window.width) == 3;
}

/// The weights are a packed matrix of a group's inputs and taps by all the output channels, in
/// panels one vector wide.
constexpr void tune_depthwise(ConvSpec& spec, DType type) {
  spec.panels = {spec.groups * spec.out_channels, lanes_of(type), 1};
  spec.packed_size = spec.depth() * spec.panels.padded_columns();
  spec.scratch_bytes = round_up(spec.depth() * Index{sizeof(DepthwiseRun)}, cache_line_bytes);
}

template <class T> void pack_depthwise_weights(const ConvSpec& spec, const T* weights, T* packed) {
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

/// Part of a line of outputs. The operands point at column zero, and the input at its image.
template <class T> struct DepthwiseLine {
  ProductOperands<T> operands;
  const DepthwiseRun* runs = nullptr; ///< those that are not wholly padding
  const DepthwiseRun* runs_end = nullptr;
  IndexRange columns;
  ClampBounds<T> bounds;
};

/// One vector of channels of `depthwise_pixels` outputs. `Taps` undilated taps `Stride` apart are
/// applied at once; with a single tap, the window's own stride and dilation are used.
template <class T, int Taps, int Stride, bool Grouped, bool AtBorder,
          bool Ragged = simd::has_lane_masks>
struct DepthwiseTile {
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;

  Batch sums[depthwise_pixels];
  Index count;  ///< of lanes
  Index pixels; ///< that are stored

  /// `x` is the first input column, and `offset` where it lies.
  TENON_INLINE void add_run(const SlidingAxis& width, const T* input, Index offset, Index x,
                            const T* weights, simd::LaneChoice<T> choose) {
    const Index spacing = Taps == 1 ? width.stride : 1;
    const Index step = spacing * width.in_step;
    Batch factors[Taps];
    TENON_UNROLLED
    for (int tap = 0; tap < Taps; ++tap)
      factors[tap] = simd::in_register(simd::load(weights + tap * lanes));
    TENON_UNROLLED
    for (int column = 0; column < (depthwise_pixels - 1) * Stride + Taps; ++column) {
      if (!AtBorder || static_cast<std::uint64_t>(x) < static_cast<std::uint64_t>(width.input))
          [[likely]] {
        const Batch value = simd::load_up_to(input + offset, count);
        add_column(column, Grouped ? choose(value) : simd::in_register(value), factors);
      }
      offset = simd::opaque(offset + step);
      if constexpr (AtBorder) x = simd::opaque(x + spacing);
    }
  }

  TENON_INLINE void add_column(int column, Batch value, const Batch (&factors)[Taps]) {
    TENON_UNROLLED
    for (int tap = 0; tap < Taps; ++tap) {
      const int pixel = (column - tap) / Stride;
      if (column >= tap && (column - tap) % Stride == 0 && pixel < depthwise_pixels)
        sums[pixel] = simd::fma(value, factors[tap], sums[pixel]);
    }
  }

  /// Calls `body(sum, offset)` for each pixel that is stored.
  template <class Body> TENON_INLINE void each(Index offset, Index step, const Body& body) {
    TENON_UNROLLED
    for (int pixel = 0; pixel < depthwise_pixels; ++pixel, offset = simd::opaque(offset + step))
      if (!AtBorder || pixel < pixels) body(sums[pixel], offset);
  }

  TENON_INLINE void finish(const SlidingAxis& width, const DepthwiseLine<T>& line, Index x,
                           Index channel) {
    if (const T* const residual = line.operands.residual)
      each(x * width.residual_step + channel, width.residual_step,
           [&](Batch& sum, Index offset)
               TENON_INLINE_LAMBDA { sum += simd::load_up_to(residual + offset, count); });
    if (line.bounds.active) {
      TENON_UNROLLED
      for (Batch& sum : sums) sum = line.bounds(sum);
    }
    T* const out = line.operands.out;
    each(x * width.out_step + channel, width.out_step,
         [&](Batch& sum, Index offset)
             TENON_INLINE_LAMBDA { simd::store_up_to(out + offset, sum, count); });
  }

  /// Some channels of the outputs from column `x` on. It reads its invariants from memory, as
  /// there are too few integer registers for them.
  [[gnu::noinline]] static void compute(const ConvSpec& spec, const DepthwiseLine<T>& line, Index x,
                                        IndexRange channels) {
    const SlidingAxis& width = spec.window.width;
    const Index shift = x * width.stride;
    const Index panel = spec.depth() * lanes;
    const T* weights = line.operands.b + channels.first * spec.depth();
    for (Index channel = channels.first; channel < channels.last;
         channel = simd::opaque(channel + lanes), weights += panel) {
      DepthwiseTile tile;
      tile.count = Ragged ? lesser(lanes, channels.last - channel) : lanes;
      tile.pixels = line.columns.last - x;
      const T* const bias = line.operands.bias;
      const Batch start =
          bias == nullptr ? simd::broadcast(T{0}) : simd::load_up_to(bias + channel, tile.count);
      TENON_UNROLLED
      for (Batch& sum : tile.sums) sum = start;
      const Index offset = channel + shift * width.in_step;
      for (const DepthwiseRun* run = line.runs; run != line.runs_end; ++run)
        tile.add_run(width, line.operands.a, offset + run->input, shift + run->column,
                     weights + run->weights, {spec.in_channels, run->member});
      tile.finish(width, line, x, channel);
    }
  }
};

template <class T, int Taps, int Stride, bool Grouped = false>
void depthwise_line(const ConvSpec& spec, const DepthwiseLine<T>& line) {
  const SlidingAxis width = spec.window.width;
  const Index last_start = width.input - width.reach(depthwise_pixels);
  // Without masks, a last partial vector is left to a slower tile.
  const Index channels = spec.panels.columns;
  const Index whole = simd::has_lane_masks ? channels : channels / simd::lanes<T> * simd::lanes<T>;
  for (Index x = line.columns.first; x < line.columns.last; x += depthwise_pixels) {
    const bool is_inside = x + depthwise_pixels <= line.columns.last && width.start(x) >= 0 &&
                           width.start(x) <= last_start;
    if (is_inside)
      DepthwiseTile<T, Taps, Stride, Grouped, false>::compute(spec, line, x, {0, whole});
    else DepthwiseTile<T, Taps, Stride, Grouped, true>::compute(spec, line, x, {0, whole});
    if (whole < channels)
      DepthwiseTile<T, Taps, Stride, Grouped, true, true>::compute(spec, line, x,
                                                                   {whole, channels});
  }
}

template <class T> DepthwiseFunction<T> find_depthwise_line(const ConvSpec& spec) {
  const SlidingAxis& width = spec.window.width;
  if constexpr (simd::has_lane_choice)
    if (spec.in_channels > 1)
      return width.stride == 1 ? depthwise_line<T, 3, 1, true> : depthwise_line<T, 3, 2, true>;
  switch (depthwise_taps(width)) {
  case 3: return width.stride == 1 ? depthwise_line<T, 3, 1> : depthwise_line<T, 3, 2>;
  case 5: return width.stride == 1 ? depthwise_line<T, 5, 1> : depthwise_line<T, 5, 2>;
  case 7: return depthwise_line<T, 7, 1>;
  default: return depthwise_line<T, 1, 1>;
  }
}

/// Lists the runs of output line `y` of slice `z`, and returns their end.
constexpr DepthwiseRun* list_depthwise_runs(const ConvSpec& spec, Index z, Index y,
                                            DepthwiseRun* runs) {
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

/// `number` counts lines through all the slices and images.
template <class T>
void convolve_depthwise_line(const ConvSpec& spec, const ConvRoutines<T>& routines,
                             const ProductOperands<T>& operands, Index number, IndexRange columns,
                             DepthwiseRun* runs) {
  const auto& [depth, height, width] = spec.window;
  const Index y = number % height.output;
  const Index z = number / height.output % depth.output;
  const ProductOperands<T> line =
      at_pixel(spec, operands, number / height.output / depth.output, z, y, 0);
  routines.depthwise(spec, {line, runs, list_depthwise_runs(spec, z, y, runs), columns,
                            ClampBounds<T>::of(spec.epilogue)});
  if (routines.tiles.activate != nullptr)
    routines.tiles.activate(line.out + columns.first * width.out_step, columns.size(),
                            width.out_step, spec.panels.columns);
}

template <class T>
void convolve_depthwise(const ConvSpec& spec, const ConvRoutines<T>& routines,
                        const ProductOperands<T>& operands, const Workers& workers) {
  const SlidingWindow& window = spec.window;
  const Index length = window.width.output;
  const Index tiles = ceil_div(length, depthwise_pixels);
  const Index total = spec.batch * window.depth.output * window.height.output * tiles;
  const Index tasks = threads_worth(total * depthwise_pixels * spec.packed_size / simd::lanes<T>,
                                    workers.threads());
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    for_each_item(even_part(total, tasks, task), tiles, [&](Index line, IndexRange range) {
      convolve_depthwise_line(
          spec, routines, operands, line,
          {range.first * depthwise_pixels, lesser(range.last * depthwise_pixels, length)},
          reinterpret_cast<DepthwiseRun*>(scratch));
    });
  });
}

} // namespace tenon::inline TENON_ISA::detail
