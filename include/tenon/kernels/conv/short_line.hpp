// A small convolution along one unpadded line, such as a block of a stream. All its operands are in
// the cache, so the direct method's tables and prefetches would take longer than its arithmetic.
//
// Layout: as in direct.hpp. Loops: image, panel, register tile, tap, input channel.
#pragma once

#include <tenon/kernels/conv/direct.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct LinePanel {
  ProductOperands<T> operands;
  DepthRuns runs;
  RowOffsets step; ///< from one output to the next
  Index last_lanes = 0;
  ClampBounds<T> bounds;
};

/// Computes the outputs from `first` up to `count`, in tiles of that height and then in lower ones.
template <int Rows, int Vectors, class T>
TENON_INLINE void line_tiles(const LinePanel<T>& panel, Index first, Index count) {
  constexpr Index b_step = Index{Vectors} * simd::lanes<T>;
  const auto [depth, a_step, runs, offsets] = panel.runs;
  const RowOffsets step = panel.step;
  const ProductOperands<T> operands = panel.operands;
  const Index last_lanes = panel.last_lanes;
  Index rows[Rows] = {};
  TENON_UNROLLED
  for (int row = 1; row < Rows; ++row) rows[row] = simd::opaque(row * step.a);
  for (; first + Rows <= count; first += Rows) {
    RegisterTile<T, Rows, Vectors> tile;
    tile.start(operands.bias, last_lanes);
    const T* b = operands.b;
    for (Index run = 0; run < runs; ++run) {
      const T* a = operands.a + first * step.a + offsets[run];
      const T* const end = b + depth * b_step;
      if constexpr (2 * Rows * Vectors <= sums_in_flight) {
        tile.steps(a, rows, a_step, b, b_step, depth);
        b = end;
      } else {
        for (; b != end; a = simd::opaque(a + a_step), b += b_step) tile.step(a, rows, b);
      }
    }
    const auto finish = [&](Index lanes) TENON_INLINE_LAMBDA {
      if (const T* residual = offset_if_present(operands.residual, first * step.residual))
        tile.add_rows(
            [&](int /*row*/) TENON_INLINE_LAMBDA {
              const T* const row = residual;
              residual = simd::opaque(residual + step.residual);
              return row;
            },
            lanes);
      tile.clamp(panel.bounds);
      T* out = operands.out + first * step.out;
      tile.store_rows(
          [&](int /*row*/) TENON_INLINE_LAMBDA {
            T* const row = out;
            out = simd::opaque(out + step.out);
            return row;
          },
          lanes);
    };
    if (last_lanes == simd::lanes<T>) finish(simd::lanes<T>);
    else finish(last_lanes);
  }
  if constexpr (Rows > 1)
    if (first < count) line_tiles<(Rows > 4 ? 4 : Rows / 2), Vectors>(panel, first, count);
}

template <int Vectors, class T>
TENON_KERNEL void line_panel(const LinePanel<T>& panel, Index count) {
  keep_stores();
  line_tiles<tile_rows_for(Vectors), Vectors>(panel, 0, count);
}

template <class T>
void convolve_short_line(const ConvSpec& spec, const ConvRoutines<T>& routines,
                         const ProductOperands<T>& operands, const Workers& /*workers*/) {
  keep_stores();
  const SlidingAxis& width = spec.window.width;
  const ImageSteps steps{.channel = spec.in_channel_step, .x = width.in_step};
  Index offsets[max_short_line_taps];
  LinePanel<T> panel{.operands = {},
                     .runs = list_runs(spec, steps, offsets),
                     .step = {width.stride * steps.x, width.out_step, width.residual_step},
                     .bounds = ClampBounds<T>::of(spec.epilogue)};
  for (Index image = 0; image < spec.batch; ++image) {
    ProductOperands<T> line = at_pixel(spec, operands, image, 0, 0, 0);
    line.a += width.start(0) * width.in_step;
    for (Index column = 0; column < spec.out_channels; column += spec.panels.width()) {
      const Index columns = lesser(spec.panels.width(), spec.out_channels - column);
      const Index vectors = ceil_div(columns, simd::lanes<T>);
      panel.operands = at_channel(spec, line, steps.channel, 0, column);
      panel.last_lanes = columns - (vectors - 1) * simd::lanes<T>;
      unroll<max_tile_vectors>([&](auto i) TENON_INLINE_LAMBDA {
        if (i + 1 == vectors) line_panel<i + 1>(panel, width.output);
      });
    }
    if (routines.tiles.activate != nullptr)
      routines.tiles.activate(line.out, width.output, width.out_step, spec.out_channels);
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
