// Depthwise convolution, with vectors along the channels.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/conv_spec.hpp>
#include <tenon/kernels/pack_panels.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Neighbouring outputs that are summed together, and so share the loads of their inputs.
inline constexpr int depthwise_pixels = 8;

/// The weights are a packed matrix of taps by channels, in panels one vector wide.
constexpr void tune_depthwise(ConvSpec& spec, DType type) {
  spec.panels = {spec.groups, lanes_of(type), 1};
  spec.packed_size = spec.window.taps() * spec.panels.padded_columns();
}

template <class T> void pack_depthwise_weights(const ConvSpec& spec, const T* weights, T* packed) {
  for (Index tap = 0; tap < spec.window.taps(); ++tap)
    pack_panels<T>(
        {weights + spec.window.weight_offset(tap), 1, spec.groups, 0, spec.weight_group_step},
        simd::lanes<T>, packed, spec.window.taps(), tap);
}

/// Part of a line of outputs. `a` and `b` point at the first line of the window that is not
/// padding.
template <class T> struct DepthwiseLine {
  ProductOperands<T> operands;
  Index slices = 0; ///< of the window, without padding
  Index lines = 0;
  IndexRange columns;
  Index channels = 0;
};

/// One vector of channels of `depthwise_pixels` outputs. `Taps` undilated taps `Stride` apart are
/// applied at once; with a single tap, the window's own stride and dilation are used.
template <class T, int Taps, int Stride, bool AtBorder> struct DepthwiseTile {
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;

  Batch sums[depthwise_pixels];
  Index count; ///< of lanes

  /// `x` is the first input column, and `line` the offset of column zero.
  TENON_INLINE void add_taps(const SlidingAxis& width, const T* input, Index line, Index x,
                             const T* weights) {
    const Index spacing = Taps == 1 ? width.stride : 1;
    const Index step = spacing * width.in_step;
    Batch factors[Taps];
    unroll<Taps>([&](auto tap) TENON_INLINE_LAMBDA {
      factors[tap] = simd::in_register(simd::load(weights + tap * lanes));
    });
    Index offset = line + x * width.in_step;
    unroll<(depthwise_pixels - 1) * Stride + Taps>([&](auto column) TENON_INLINE_LAMBDA {
      const auto position = static_cast<std::uint64_t>(x + column * spacing);
      if (!AtBorder || position < static_cast<std::uint64_t>(width.input))
        add_column<column>(simd::in_register(simd::load_up_to(input + offset, count)), factors);
      offset = simd::opaque(offset + step);
    });
  }

  template <int Column> TENON_INLINE void add_column(Batch value, const Batch (&factors)[Taps]) {
    unroll<Taps>([&](auto tap) TENON_INLINE_LAMBDA {
      constexpr int start = Column - decltype(tap)::value;
      if constexpr (start >= 0 && start % Stride == 0 && start / Stride < depthwise_pixels)
        sums[start / Stride] = simd::fma(value, factors[tap], sums[start / Stride]);
    });
  }

  TENON_INLINE void add_window(const SlidingWindow& window, const DepthwiseLine<T>& job, Index x,
                               Index channel) {
    const auto& [depth, height, width] = window;
    const Index size = Taps == 1 ? width.size : Taps;
    for (Index slice = 0; slice < job.slices; ++slice) {
      const T* weights =
          job.operands.b + channel * window.taps() + slice * height.size * size * lanes;
      Index line = channel + slice * depth.dilation * depth.in_step;
      for (Index left = job.lines; left > 0; --left, line += height.dilation * height.in_step)
        for (Index tap = 0; tap < size; tap += Taps, weights += Taps * lanes)
          add_taps(width, job.operands.a, line, width.start(x) + tap * width.dilation, weights);
    }
  }

  TENON_INLINE static void compute(const SlidingWindow& window, const DepthwiseLine<T>& job,
                                   const ClampBounds<T>& bounds, Index x) {
    const ProductOperands<T>& operands = job.operands;
    const Index pixels = AtBorder ? job.columns.last - x : depthwise_pixels;
    for (Index channel = 0; channel < job.channels; channel += lanes) {
      DepthwiseTile tile;
      tile.count = lesser(lanes, job.channels - channel);
      const Batch bias = operands.bias == nullptr
                             ? simd::broadcast(T{0})
                             : simd::load_up_to(operands.bias + channel, tile.count);
      unroll<depthwise_pixels>([&](auto i) TENON_INLINE_LAMBDA { tile.sums[i] = bias; });
      tile.add_window(window, job, x, channel);
      const auto each = [&](Index step, const auto& body) TENON_INLINE_LAMBDA {
        Index offset = x * step + channel;
        unroll<depthwise_pixels>([&](auto i) TENON_INLINE_LAMBDA {
          if (i < pixels) body(tile.sums[i], offset);
          offset = simd::opaque(offset + step);
        });
      };
      if (operands.residual != nullptr)
        each(window.width.residual_step, [&](Batch& sum, Index offset) TENON_INLINE_LAMBDA {
          sum += simd::load_up_to(operands.residual + offset, tile.count);
        });
      if (bounds.active)
        unroll<depthwise_pixels>([&](auto i)
                                     TENON_INLINE_LAMBDA { tile.sums[i] = bounds(tile.sums[i]); });
      each(window.width.out_step, [&](Batch& sum, Index offset) TENON_INLINE_LAMBDA {
        simd::store_up_to(operands.out + offset, sum, tile.count);
      });
    }
  }
};

template <class T, int Taps, int Stride>
void depthwise_line(const ConvSpec& spec, const DepthwiseLine<T>& line) {
  // Copies, which the compiler knows that no store can change.
  const SlidingWindow window = spec.window;
  const DepthwiseLine<T> job = line;
  const ClampBounds<T> bounds = ClampBounds<T>::of(spec.epilogue);
  const SlidingAxis& width = window.width;
  for (Index x = job.columns.first; x < job.columns.last; x += depthwise_pixels) {
    const bool is_inside = x + depthwise_pixels <= job.columns.last && width.start(x) >= 0 &&
                           width.start(x) + width.reach(depthwise_pixels) <= width.input;
    if (is_inside) DepthwiseTile<T, Taps, Stride, false>::compute(window, job, bounds, x);
    else DepthwiseTile<T, Taps, Stride, true>::compute(window, job, bounds, x);
  }
}

/// The `Taps` of the tile for this window.
constexpr int depthwise_taps(const SlidingAxis& width) {
  const bool is_common =
      width.size == 3 || width.size == 5 || (width.size == 7 && width.stride == 1);
  return is_common && width.dilation == 1 && width.stride <= 2 ? static_cast<int>(width.size) : 1;
}

template <class T> DepthwiseFunction<T> find_depthwise_line(const SlidingAxis& width) {
  switch (depthwise_taps(width)) {
  case 3: return width.stride == 1 ? depthwise_line<T, 3, 1> : depthwise_line<T, 3, 2>;
  case 5: return width.stride == 1 ? depthwise_line<T, 5, 1> : depthwise_line<T, 5, 2>;
  case 7: return depthwise_line<T, 7, 1>;
  default: return depthwise_line<T, 1, 1>;
  }
}

/// `operands` point at column zero of output line `y` of slice `z`, and at the input's image.
template <class T>
void convolve_depthwise_line(const ConvSpec& spec, const ConvRoutines<T>& routines,
                             ProductOperands<T> operands, Index z, Index y, IndexRange columns) {
  const auto& [depth, height, width] = spec.window;
  const IndexRange slices = depth.taps_inside(z);
  const IndexRange lines = height.taps_inside(y);
  if (slices.size() > 0 && lines.size() > 0) {
    operands.a += (depth.start(z) + slices.first * depth.dilation) * depth.in_step +
                  (height.start(y) + lines.first * height.dilation) * height.in_step;
    operands.b += (slices.first * height.size + lines.first) * width.size * simd::lanes<T>;
  }
  routines.depthwise(spec, {operands, slices.size(), lines.size(), columns, spec.groups});
  if (routines.tiles.activate != nullptr)
    routines.tiles.activate(operands.out + columns.first * width.out_step, columns.size(),
                            width.out_step, spec.groups);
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
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    for_each_item(even_part(total, tasks, task), tiles, [&](Index line, IndexRange range) {
      const Index y = line % window.height.output;
      const Index slice = line / window.height.output;
      const Index z = slice % window.depth.output;
      convolve_depthwise_line(
          spec, routines, at_pixel(spec, operands, slice / window.depth.output, z, y, 0), z, y,
          {range.first * depthwise_pixels, lesser(range.last * depthwise_pixels, length)});
    });
  });
}

} // namespace tenon::inline TENON_ISA::detail
